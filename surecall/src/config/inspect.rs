//! The settings held against what a server really lists, without calling a tool.

use serde::{Deserialize, Serialize};
use surecall_approvals::Danger;
use surecall_health_core::{EffectClass, Json, Pointer, Reply, text};

use crate::{Definition, Surecall, Tool, error::suggest};

/// How a server's tools would be guarded, and where the settings do not fit them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Every listed tool, in the order of their names.
    pub tools: Vec<Guarded>,
    /// Settings that stop calls, or that protect nothing though they seem to.
    pub problems: Vec<String>,
    /// Settings that may be meant as they are.
    pub warnings: Vec<String>,
}

/// What guards one tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarded {
    /// The tool's name.
    pub name: String,
    /// Its effect class, from the settings or else from its hints.
    pub effect: EffectClass,
    /// Whether its hints leave open that it destroys something.
    pub destructive: bool,
    /// Whether it may be called at all.
    pub enabled: bool,
    /// Whether a verifier checks its outcome.
    pub verifier: bool,
    /// Whether it has an idempotency key.
    pub key: bool,
    /// Whether an approval rule covers it.
    pub gated: bool,
}

impl Guarded {
    /// Whether it is a write whose lost reply only a person can settle.
    pub fn is_blind_write(&self) -> bool {
        self.enabled && self.effect == EffectClass::Write && !self.verifier && !self.key
    }
}

impl Surecall {
    /// Lists the server's tools and holds the settings against them. The error is the failed listing.
    pub async fn inspect(&self) -> Result<Inspection, Box<Reply>> {
        let routes = self.session.router.list(&self.session, None).await?;
        let (policy, catalog) = (&routes.policy, &routes.catalog);
        let mut found = Inspection::default();

        for name in policy.tools.keys().filter(|name| catalog.get(name).is_none()) {
            let nearest = suggest(name, catalog.names());
            found
                .problems
                .push(format!("there are settings for `{name}`, which the server does not list{nearest}"));
        }
        for definition in catalog.iter() {
            let (name, settings) = (definition.name(), policy.tool(definition.name()));
            let refusal = routes.refusal(name).and_then(|refusal| refusal.cause);
            // A gate that is shut refuses every tool, for one reason.
            found.problems.extend(refusal.filter(|cause| !found.problems.contains(cause)));

            let effect = policy.class(name, Some(definition));
            found.warnings.extend(doubts(definition, &settings));
            found.tools.push(Guarded {
                name: name.into(),
                effect,
                destructive: Danger::hinted_by(definition.json()) == Danger::Destructive,
                enabled: !settings.disabled,
                verifier: settings.verifier.is_some(),
                key: settings.idempotency_key.is_some(),
                gated: routes.gate.as_ref().is_ok_and(|gate| gate.covers(name)),
            });
        }
        Ok(found)
    }
}

/// Where the settings of a tool and its own definition disagree.
fn doubts(definition: &Definition, settings: &Tool) -> Vec<String> {
    let tool = text::one_line(definition.name());
    let mut doubts = Vec::new();
    let denied_hint = match settings.class {
        Some(EffectClass::Read) => definition.hint("readOnlyHint") == Some(false),
        Some(EffectClass::Idempotent) => definition.hint("idempotentHint") == Some(false),
        _ => false,
    };
    if let Some(class) = settings.class.filter(|class| denied_hint && *class < definition.hinted_class()) {
        doubts.push(format!(
            "`{tool}` is set to \"{class}\", but its server says that it is not; a retry could run it twice"
        ));
    }

    let declared = definition.json().get("inputSchema").and_then(|schema| schema.get("properties"));
    let Some(declared) = declared.as_ref().and_then(Json::as_object).filter(|it| !it.is_empty()) else {
        return doubts;
    };
    let names: Vec<_> = declared.iter().map(|(name, _)| name).collect();
    let step = |pointer: &Pointer, index| pointer.steps().nth(index).map(String::from);
    let key = settings.idempotency_key.iter().filter(|key| step(key, 0).as_deref() == Some("arguments"));
    let used = (key.map(|key| ("idempotency_key", step(key, 1))))
        .chain(settings.identity.iter().map(|pointer| ("identity", step(pointer, 0))))
        .chain(settings.show.iter().map(|pointer| ("show", step(pointer, 0))));
    for (setting, argument) in used {
        if let Some(argument) = argument.filter(|argument| declared.get(argument).is_none()) {
            let nearest = suggest(&argument, names.iter().map(AsRef::as_ref));
            doubts.push(format!(
                "the `{setting}` of `{tool}` names `{argument}`, which is not among its arguments{nearest}"
            ));
        }
    }
    doubts
}
