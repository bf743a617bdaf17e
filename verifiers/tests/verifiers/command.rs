use serde_json::json;
use surecall_health_core::CommandTemplate;
use surecall_verifiers::{Command, Expect, Program, Rubric, Submission};
use tokio::io::AsyncReadExt;

use crate::{Outcome, answered, assert_starts, look, lost};

fn script(text: &str) -> Program {
    CommandTemplate::new(["sh", "-c", text, "sh", "{/arguments/name}"]).unwrap().into()
}

#[tokio::test]
async fn the_exit_code_says_found_not_found_or_trouble() -> Outcome {
    let probe = lost(json!({"name": "a b; exit 1"}));
    let prints_name = Expect::new().equals("", "{/arguments/name}")?;
    for (verifier, expected) in [
        (Command::new(script("echo \"$1\"")).expect(prints_name.clone()), "present by command (high)"),
        (Command::new(script("echo other")).expect(prints_name), "absent"),
        (Command::new(script("exit 1")), "absent"),
        (
            Command::new(script("echo Traceback >&2; exit 1")),
            "cannot tell: its command exited with code 1 and",
        ),
        (Command::new(script("head -c 1000000 /dev/zero >&2")), "present"),
        (Command::new(script("exit 2")), "cannot tell: its command exited with code 2"),
        (Command::new(script("yes")), "cannot tell: its command printed over 64 MiB"),
        (
            Command::new(CommandTemplate::new(["./no-such-program"])?),
            "cannot tell: its command could not be run",
        ),
    ] {
        assert_starts(&look(&verifier, &probe).await, expected, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_command_runs_in_its_folder() -> Outcome {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("here"), "")?;
    let verifier = Command::new(script("test -f \"$1\"").in_folder(folder.path()));
    assert_starts(&look(&verifier, &lost(json!({"name": "here"}))).await, "present", "here");
    assert_eq!(look(&verifier, &lost(json!({"name": "gone"}))).await, "absent");
    Ok(())
}

#[tokio::test]
async fn a_rubric_verifies_at_the_bar_and_cannot_tell_below_it() {
    let probe = answered(json!({}), json!({}));
    for (scores, start) in [
        (vec![0.8, 1.0], "present by rubric (medium)"),
        (vec![1.0, 0.79], "cannot tell: \"short\" scored 0.79, below 0.8"),
        (vec![1.0], "cannot tell: its judge did not give"),
        (vec![1.0, 9.0], "cannot tell: its judge did not give"),
        (vec![1.0, f64::NAN], "cannot tell: its judge did not give"),
    ] {
        let given = scores.clone();
        let rubric = Rubric::new(["polite", "short"], move |_: Submission| {
            std::future::ready(Ok::<_, ()>(given.clone()))
        });
        assert_starts(&look(&rubric, &probe).await, start, &scores);
        assert_eq!(look(&rubric, &lost(json!({}))).await, "cannot tell: there is no result to judge");
    }
}

#[tokio::test]
async fn a_command_as_judge_reads_the_submission() {
    let rubric = Rubric::new(["polite"], script("grep -q 'Dear.*polite' && echo [1] || echo [0]"));
    for (text, start) in [("Dear Ann", "present"), ("Oi", "cannot tell: \"polite\" scored 0")] {
        assert_starts(
            &look(&rubric, &answered(json!({"name": ""}), json!({"text": text}))).await,
            start,
            text,
        );
    }
}

#[tokio::test]
async fn a_look_that_is_given_up_ends_all_that_its_command_started() -> Outcome {
    let folder = tempfile::tempdir()?;
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status()?.success());
    // The grandchild holds the pipe open for as long as it lives, and writes to it only if it is left to finish.
    let verifier = Command::new(script("(sleep 30; echo survived) > pipe & wait").in_folder(folder.path()));
    let probe = lost(json!({"name": ""}));

    let mut pipe = tokio::select! {
        found = look(&verifier, &probe) => panic!("the command ended: {found}"),
        pipe = tokio::fs::File::open(pipe) => pipe?,
    };
    let mut written = String::new();
    pipe.read_to_string(&mut written).await?;
    assert_eq!(written, "");
    Ok(())
}
