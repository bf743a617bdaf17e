//! Command lines: run where a mock is enough, and else checked as far as they can be.

use crate::{Checked, ensure, site::Site, workspace};

/// Other people's programs. Only the quoting of their lines is checked.
const FOREIGN: [&str; 3] = ["curl", "sudo", "rustup"];

/// Checks each line of a shell block, and gives what those that were run printed.
pub(crate) async fn script(text: &str, site: &Site) -> Checked<String> {
    let mut printed = String::new();
    for line in text.replace("\\\n", " ").lines() {
        printed += &command(line, site).await.map_err(|problem| format!("{line}: {problem}"))?;
    }
    Ok(printed)
}

async fn command(line: &str, site: &Site) -> Checked<String> {
    let words = words(line).ok_or("its quotes do not match")?;
    let exit = line.split_once("# exit ").and_then(|(_, rest)| rest.get(..1)).map_or(Ok(0), str::parse)?;
    match words.split_first() {
        None => {}
        Some((program, rest)) if program == "surecall" => return surecall(rest, exit, site).await,
        Some((program, rest)) if program == "cargo" => {
            workspace::cargo(rest)?;
            let is_binary = rest[0] == "run" && !rest.iter().any(|word| word == "-p");
            if let Some(dashes) = rest.iter().position(|word| word == "--").filter(|_| is_binary) {
                return surecall(&rest[dashes + 1..], exit, site).await;
            }
        }
        Some((program, _)) if program.contains('/') => workspace::script(program)?,
        Some((program, _)) => ensure(FOREIGN.contains(&&**program), format!("nothing checks `{program}`"))?,
    }
    Ok(String::new())
}

/// The program and its arguments, without the variables before them or the plumbing after.
fn words(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line)?.into_iter().skip_while(|word| word.contains('='));
    Some(words.take_while(|word| !matches!(&**word, "&" | ">" | "|")).collect())
}

async fn surecall(arguments: &[String], exit: i32, site: &Site) -> Checked<String> {
    // These wait for a person, need Postgres, or serve on a fixed port until they are stopped.
    let cannot_run = |word: &String| matches!(&**word, "login" | "logout" | "state" | "console" | "--listen");
    if arguments.iter().any(|word| word == "--console") {
        site.help(arguments).await
    } else if arguments.iter().any(cannot_run) {
        site.parse(arguments).await.map(|()| String::new())
    } else {
        site.run(arguments, exit).await
    }
}

pub(crate) fn was_printed(shown: &str, printed: &str) -> Checked {
    let is_missing = |line: &&str| !printed.lines().any(|it| it.trim_end() == line.trim_end());
    match shown.lines().find(is_missing) {
        Some(line) => Err(format!("{line:?} was not printed by the commands before it:\n{printed}").into()),
        None => Ok(()),
    }
}

/// Code in a sentence may leave arguments out, but the commands, options and files that it names must exist.
pub(crate) async fn mention(span: &str, site: &Site) -> Checked {
    let words = words(&span.replace(['[', ']'], "")).unwrap_or_default();
    match words.split_first() {
        Some((program, rest)) if program == "surecall" => {
            let is_command = |word: &&String| word.starts_with(char::is_lowercase);
            let mut command: Vec<_> = rest.iter().take_while(is_command).take(2).cloned().collect();
            if !site.help(&command[..command.len().min(1)]).await?.contains("\nCommands:") {
                command.truncate(1);
            }
            let help = site.help(&command).await?;
            let mut options =
                rest.iter().take_while(|word| *word != "--").filter(|word| word.starts_with("--"));
            options.try_for_each(|it| {
                ensure(help.split_whitespace().any(|word| word == it), format!("there is no {it}"))
            })
        }
        Some((program, rest)) if program == "cargo" => workspace::cargo(rest),
        Some((path, _)) => workspace::path(path),
        None => Ok(()),
    }
}
