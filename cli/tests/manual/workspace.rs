//! Whether the packages, targets and files that the manual names are there.

use std::{process::Command, sync::LazyLock};

use serde_json::Value;

use crate::{Checked, ensure, pages::root};

static PACKAGES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["packages"].as_array().unwrap().clone()
});

pub(crate) fn cargo(arguments: &[String]) -> Checked {
    let mut packages: Vec<_> = PACKAGES.iter().collect();
    for pair in arguments.windows(2).take_while(|pair| pair[0] != "--") {
        let (option, value) = (&*pair[0], &*pair[1]);
        let is_there = match option {
            "-p" | "add" => {
                packages.retain(|package| package["name"] == value);
                !packages.is_empty()
            }
            "--test" | "--example" | "--bin" | "--bench" => {
                let mut targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
                targets.any(|target| target["name"] == value && target["kind"][0] == option[2..])
            }
            "--features" => value
                .split(',')
                .all(|feature| packages.iter().any(|it| it["features"].get(feature).is_some())),
            "--path" => root().join(value.trim_start_matches("$CHECKOUT/")).join("Cargo.toml").exists(),
            _ => true,
        };
        let what = option.strip_prefix("--").unwrap_or("package");
        ensure(is_there, format!("there is no {what} `{value}`"))?;
    }
    Ok(())
}

pub(crate) fn script(path: &str) -> Checked {
    ensure(which::which(root().join(path)).is_ok(), "it is missing or not executable")
}

/// A word that starts with one of the repository's folders must name something in it.
pub(crate) fn path(word: &str) -> Checked {
    let is_ours =
        |folder: &str| !matches!(folder, "" | "." | "surecall" | "target") && root().join(folder).is_dir();
    let is_path = word.split_once('/').is_some_and(|(folder, _)| is_ours(folder)) && !word.contains('*');
    ensure(!is_path || root().join(word).exists(), "there is no such file")
}
