//! Settings for all the tools of a toolbox. What a tool says for itself wins.

use std::{convert::Infallible, ffi::OsString, path::PathBuf};

use super::{Action, Command, Toolbox};
use crate::{SetupError, process::Program};

impl Toolbox {
    /// Sends this header with every REST request. The tools must all be on one host.
    pub fn header(self, name: &str, value: &str) -> Result<Self, SetupError> {
        self.origin().ok_or(SetupError::SeveralHosts)?;
        self.changed(|action| match action {
            Action::Rest(rest) if !rest.origin.has_header(name) => rest.origin.add_header(name, value),
            _ => Ok(()),
        })
    }

    /// Sets a variable for every command.
    #[must_use]
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let variable = (name.into(), value.into());
        self.every_program(|program| program.env.insert(0, variable.clone()))
    }

    /// Keeps every command from inheriting these variables.
    #[must_use]
    pub fn without_env(self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let names: Vec<_> = names.into_iter().map(Into::into).collect();
        self.every_program(|program| program.withheld.extend_from_slice(&names))
    }

    /// Runs every command in this folder.
    #[must_use]
    pub fn current_dir(self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        self.every_program(|program| _ = program.dir.get_or_insert_with(|| dir.clone()))
    }

    /// Refuses a reply, and ends a command, whose output is over `bytes`. The default is 64 MiB.
    #[must_use]
    pub fn max_message_size(self, bytes: usize) -> Self {
        self.every_action(|action| match action {
            Action::Rest(rest) => rest.origin.max_message_size = bytes,
            Action::Command(command) => command.max_output = bytes,
            Action::Function(_) => {}
        })
    }

    /// Each tool's own headers, environment and folder, secrets and all. It is only for a keyed digest.
    #[doc(hidden)]
    pub fn surroundings(&self) -> String {
        let of = |action: &Action| match action {
            Action::Rest(rest) => {
                let headers = rest.origin.headers();
                let own = headers.iter().filter(|(_, value)| value.is_sensitive());
                own.map(|(name, value)| format!("{name}: {:?}", value.as_bytes())).collect()
            }
            Action::Command(Command { program: Program { env, dir, .. }, .. })
                if !env.is_empty() || dir.is_some() =>
            {
                format!("{env:?} {dir:?}")
            }
            _ => String::new(),
        };
        let all = self.tools.iter().map(|tool| (tool.name(), of(&tool.action)));
        format!("{:?}", all.filter(|(_, own)| !own.is_empty()).collect::<Vec<_>>())
    }

    fn every_program(self, change: impl Fn(&mut Program)) -> Self {
        self.every_action(|action| {
            if let Action::Command(command) = action {
                change(&mut command.program);
            }
        })
    }

    fn every_action(self, change: impl Fn(&mut Action)) -> Self {
        let Ok(changed) = self.changed(|action| {
            change(action);
            Ok::<_, Infallible>(())
        });
        changed
    }

    fn changed<E>(self, change: impl Fn(&mut Action) -> Result<(), E>) -> Result<Self, E> {
        let mut tools = self.tools.to_vec();
        tools.iter_mut().try_for_each(|tool| change(&mut tool.action))?;
        Ok(Self::from_iter(tools))
    }
}
