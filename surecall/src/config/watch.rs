//! `[[notify]]`, `[retention]` and `stuck_after`.

use serde::Deserialize;

use super::{
    Config, endpoint,
    values::{Span, variable},
};
use crate::{
    Builder, Error,
    watch::{self, Notifier, Receiver},
};

/// One receiver of notices: a webhook or a command.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    /// The URL that each notice is posted to, as JSON.
    webhook: Option<String>,
    /// The environment variable that holds that URL, where it is a secret, as Slack's is.
    webhook_env: Option<String>,
    /// The environment variable that holds the secret which the webhook is signed with.
    secret_env: Option<String>,
    /// A program and its arguments. It gets each notice as JSON on its standard input.
    command: Option<Vec<String>>,
}

/// How much history is kept. An operation in doubt is kept for good.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Retention {
    /// How long events, incidents, and operations that have ended are kept. The default is "30d".
    age: Option<Span>,
    /// The most events that are kept, however young. The default is ten million.
    max_events: Option<u64>,
}

impl Retention {
    /// A file that says nothing must not shorten what others have chosen for a shared state.
    fn chosen(&self) -> Option<watch::Retention> {
        let usual = watch::Retention::default();
        (self.age.is_some() || self.max_events.is_some()).then(|| watch::Retention {
            age: self.age.map_or(usual.age, |age| age.0),
            max_events: self.max_events.unwrap_or(usual.max_events),
        })
    }
}

impl Notify {
    fn receiver(&self, config: &Config) -> Result<Receiver, Error> {
        let url = match (&self.webhook, &self.webhook_env, &self.command) {
            (Some(url), None, None) => url.clone(),
            (None, Some(name), None) => variable("webhook_env", name)?,
            (None, None, Some(_)) if self.secret_env.is_some() => {
                return Err(Error::config("`secret_env` signs a webhook; a `command` takes none"));
            }
            (None, None, Some(command)) => {
                let receiver = Receiver::command(command).map_err(Error::config)?;
                return Ok(receiver.in_folder(&config.folder).without_variables(endpoint::withheld(config)));
            }
            _ => return Err(Error::config("give exactly one of `webhook`, `webhook_env` and `command`")),
        };
        let receiver = match &self.secret_env {
            Some(name) => Receiver::signed_webhook(&url, &variable("secret_env", name)?),
            None => Receiver::webhook(&url),
        };
        receiver.map_err(Error::config)
    }
}

impl Config {
    /// The notifier of `[[notify]]`, for a process that makes no calls. A [`Builder`] gets its own.
    pub fn notifier(&self) -> Result<Notifier, Error> {
        Ok(Notifier::new(&self.ledger()?, self.receivers()?))
    }

    fn receivers(&self) -> Result<Vec<Receiver>, Error> {
        let numbered = |(notify, number): (&Notify, usize)| {
            notify
                .receiver(self)
                .map_err(|error| Error::config(format!("[[notify]] number {number}: {error}")))
        };
        self.file.notify.iter().zip(1..).map(numbered).collect()
    }
}

pub(super) fn apply(config: &Config, builder: Builder) -> Result<Builder, Error> {
    let builder = config.file.retention.chosen().into_iter().fold(builder, Builder::retention);
    let builder =
        config.file.stuck_after.iter().fold(builder, |builder, patience| builder.stuck_after(patience.0));
    Ok(config.receivers()?.into_iter().fold(builder, Builder::notify))
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn only_a_file_that_sets_a_retention_chooses_one() {
        for (text, days) in
            [("", None), ("retention.age = '90d'", Some(90)), ("retention.max_events = 5", Some(30))]
        {
            let chosen = Config::parse(text, ".").unwrap().file.retention.chosen();
            assert_eq!(chosen.map(|it| it.age.as_secs() / 86_400), days, "{text}");
        }
    }
}
