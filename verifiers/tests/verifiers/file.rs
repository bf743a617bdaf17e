use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use serde_json::json;
use surecall_health_core::Baseline;
use surecall_verifiers::{File, Verifier};

use crate::{Outcome, assert_starts, look, lost};

fn at(root: &Path) -> File {
    File::new(root, "{/arguments/path}").unwrap()
}

fn write_yesterday(path: &Path, content: &str) -> std::io::Result<()> {
    fs::write(path, content)?;
    fs::File::options().write(true).open(path)?.set_modified(SystemTime::now() - Duration::from_secs(86_400))
}

#[tokio::test]
async fn content_is_compared_with_what_was_requested() -> Outcome {
    let root = tempfile::tempdir()?;
    let sha256_of_abc = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD";
    let probe = lost(json!({"path": "a.txt", "text": "abc", "sha": sha256_of_abc, "parts": ["a", "bc"]}));
    for verifier in [
        at(root.path()).content("{/arguments/text}")?,
        at(root.path()).sha256("{/arguments/sha}")?,
        at(root.path()).includes("{/arguments/parts}")?,
    ] {
        assert_eq!(look(&verifier, &probe).await, "absent");
        for (content, start) in [("abc", "present by file (high)"), ("abd", "partial"), ("ab", "partial")] {
            fs::write(root.path().join("a.txt"), content)?;
            assert_starts(&look(&verifier, &probe).await, start, content);
        }
        fs::remove_file(root.path().join("a.txt"))?;
    }
    Ok(())
}

#[tokio::test]
async fn the_same_content_verifies_only_once_it_is_written_again() -> Outcome {
    let root = tempfile::tempdir()?;
    write_yesterday(&root.path().join("a.txt"), "abc")?;
    let (verifier, probe) = (at(root.path()).content("abc")?, lost(json!({"path": "a.txt"})));

    assert_eq!(verifier.baseline(&probe, None).await, Baseline::Clear);
    assert_eq!(look(&verifier, &probe).await, "absent");
    fs::write(root.path().join("a.txt"), "abc")?;
    assert_eq!(look(&verifier, &probe).await, "present by file (high)");
    Ok(())
}

#[tokio::test]
async fn a_file_from_just_before_the_call_is_not_put_down_to_it() -> Outcome {
    let root = tempfile::tempdir()?;
    fs::write(root.path().join("a.txt"), "abc")?;
    let mut probe = lost(json!({"path": "a.txt"}));
    probe.since =
        (fs::metadata(root.path().join("a.txt"))?.modified()? + Duration::from_millis(1)).try_into()?;
    assert_eq!(at(root.path()).baseline(&probe, None).await, Baseline::AlreadyThere);
    Ok(())
}

#[tokio::test]
async fn a_move_leaves_an_old_file_in_a_new_place() -> Outcome {
    let root = tempfile::tempdir()?;
    write_yesterday(&root.path().join("to"), "abc")?;
    for (verifier, path, start) in [
        (at(root.path()).any_age(), "to", "present"),
        (at(root.path()).any_age(), "from", "absent"),
        (at(root.path()).gone(), "from", "present"),
        (at(root.path()).gone(), "to", "absent"),
    ] {
        assert_starts(&look(&verifier, &lost(json!({"path": path}))).await, start, (&verifier, path));
    }
    Ok(())
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_leads_out_of_the_root() -> Outcome {
    use std::os::unix::fs::symlink;

    let outer = tempfile::tempdir()?;
    let root = outer.path().join("root");
    fs::create_dir_all(root.join("sub"))?;
    fs::write(root.join("inside"), "")?;
    fs::write(outer.path().join("root-twin"), "")?;
    symlink(outer.path(), root.join("up"))?;
    symlink(outer.path().join("none"), root.join("dangling"))?;
    symlink(root.join("inside"), root.join("alias"))?;
    let absolute = |name: &str| outer.path().join(name).display().to_string();

    let verifier = at(&root).any_age();
    for path in [
        "../root-twin",
        "../none",
        "up/root-twin",
        "up/none",
        "dangling",
        "none/../../x",
        &absolute("root-twin"),
    ] {
        let found = look(&verifier, &lost(json!({"path": path}))).await;
        assert_eq!(found, "cannot tell: the path leads outside its root folder", "{path}");
    }
    for path in ["alias", "sub/../inside", &absolute("root/inside")] {
        assert_starts(&look(&verifier, &lost(json!({"path": path}))).await, "present", path);
    }
    let wider = verifier.or_under(outer.path());
    assert_starts(&look(&wider, &lost(json!({"path": "../root-twin"}))).await, "present", "a second root");
    Ok(())
}

#[tokio::test]
async fn a_missing_root_proves_no_absence() -> Outcome {
    let outer = tempfile::tempdir()?;
    let verifier = at(&outer.path().join("typo")).or_under(outer.path()).gone();
    let found = look(&verifier, &lost(json!({"path": "a"}))).await;
    assert_eq!(found, "cannot tell: its root folder does not exist");
    Ok(())
}

#[tokio::test]
async fn an_empty_name_is_not_taken_for_the_folder() -> Outcome {
    let root = tempfile::tempdir()?;
    for path in ["", ".", "./"] {
        let found = look(&at(root.path()).any_age(), &lost(json!({"path": path}))).await;
        assert_eq!(found, "cannot tell: the value at /arguments/path names no file", "{path:?}");
    }
    Ok(())
}
