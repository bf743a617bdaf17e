//! Templates for commands.

use std::fmt;

use serde::Deserialize;

use super::{RenderError, Template, TemplateError};
use crate::{Object, Pointer};

/// A fixed program, and arguments that are [`Template`]s.
///
/// A value is one argument, or part of one; a lone array is one argument for each item. Before a `--`,
/// a value cannot start an argument with `-`. It cannot be put inside the script of `sh -c` and the like.
///
/// ```
/// # use surecall_health_core::{CommandTemplate, Object};
/// let template = CommandTemplate::new(["git", "show", "{/arguments/id}"])?;
/// assert_eq!(template.render(&Object::parse(r#"{"arguments": {"id": "a; b"}}"#)?)?, ["show", "a; b"]);
/// assert!(template.render(&Object::parse(r#"{"arguments": {"id": "--output=x"}}"#)?).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct CommandTemplate {
    /// The program comes first.
    words: Vec<Template>,
}

impl CommandTemplate {
    /// Checks a program and its arguments.
    pub fn new(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, TemplateError> {
        let words =
            words.into_iter().map(|word| word.as_ref().parse()).collect::<Result<Vec<Template>, _>>()?;
        if words.first().is_none_or(|program| program.prefix().is_empty() || program.slots().next().is_some())
        {
            return Err(TemplateError::Program);
        }
        // An interpreter may come later too, as in `env sh -c`.
        let scripts = (0..words.len()).flat_map(|at| script(words[at].prefix(), &words[at + 1..]));
        let in_script = scripts.chain(remote_script(&words)).flat_map(Template::pointers).next().cloned();
        match in_script {
            Some(pointer) => Err(TemplateError::InScript(pointer)),
            None => Ok(Self { words }),
        }
    }

    /// The program.
    pub fn program(&self) -> &str {
        self.words[0].prefix()
    }

    /// The arguments, with the values filled in.
    pub fn render(&self, scope: &Object) -> Result<Vec<String>, RenderError> {
        let mut arguments = Vec::new();
        let mut options_ended = false;
        for word in &self.words[1..] {
            let filled = word.fill_each(scope, |text| text.into())?;
            match word.slots().next() {
                None => options_ended |= word.prefix() == "--",
                Some(slot) if filled.iter().any(|text| text.contains('\0')) => {
                    return Err(slot.refuse("has a NUL character, which no argument can hold"));
                }
                Some(slot) => {
                    let may_be_option = !options_ended && word.prefix().trim_matches('-').is_empty();
                    let is_option = |text: &String| text.starts_with('-');
                    if may_be_option && filled.iter().any(is_option) {
                        return Err(
                            slot.refuse("would be read as an option: put \"--\" before it in the command")
                        );
                    }
                }
            }
            arguments.extend(filled);
        }
        Ok(arguments)
    }

    /// The pointers of its placeholders.
    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.words.iter().flat_map(Template::pointers)
    }
}

/// A program without its folder, version and extension.
fn name(program: &str) -> String {
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program).to_ascii_lowercase();
    name.trim_end_matches(".exe").trim_end_matches(|char: char| char == '.' || char.is_ascii_digit()).into()
}

/// What `ssh` joins into a script for the other host. To `grep` and its like, "ssh" is only a word.
fn remote_script(words: &[Template]) -> impl Iterator<Item = &Template> {
    const LAUNCHERS: [&str; 7] = ["ssh", "env", "sudo", "timeout", "nice", "nohup", "sshpass"];
    let may_run_it = LAUNCHERS.contains(&&*name(words[0].prefix()));
    words.iter().filter(move |_| may_run_it).skip_while(|word| name(word.prefix()) != "ssh")
}

/// Those of `arguments` that `program` runs as code, if it is a well-known interpreter.
fn script<'a>(program: &str, arguments: &'a [Template]) -> Vec<&'a Template> {
    let letters: &[char] = match &*name(program) {
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" | "fish" | "python" => &['c'],
        "node" | "perl" | "ruby" | "osascript" => &['e', 'E', 'p'],
        // These join all their arguments into one script, unless they are told to run a file.
        "cmd" | "powershell" | "pwsh" => {
            let file = arguments.iter().position(|word| word.prefix().eq_ignore_ascii_case("-file"));
            return arguments[..file.unwrap_or(arguments.len())].iter().collect();
        }
        _ => return Vec::new(),
    };
    let takes_script = |word: &Template| match word.prefix().strip_prefix('-') {
        Some(long) if long.starts_with('-') => matches!(long.split('=').next(), Some("-eval" | "-print")),
        Some(short) => short.contains(letters),
        None => false,
    };
    // There may be several, as in `perl -e one -e two`.
    let options = (0..arguments.len()).filter(|&at| takes_script(&arguments[at]));
    let up_to_script = |at: usize| {
        let rest = &arguments[at..];
        let script = rest.iter().position(|word| !word.prefix().starts_with('-'));
        script.map_or(rest, |script| &rest[..=script])
    };
    options.flat_map(up_to_script).collect()
}

impl TryFrom<Vec<String>> for CommandTemplate {
    type Error = TemplateError;

    fn try_from(words: Vec<String>) -> Result<Self, TemplateError> {
        Self::new(words)
    }
}

/// Shows nothing: a command may hold a secret or a path.
impl fmt::Debug for CommandTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CommandTemplate(..)")
    }
}
