//! Revision 2026-07-28 lets a tool's structured output be any JSON value. An older client takes only
//! an object, and a strict one rejects the whole list of tools over one schema that says otherwise.

use surecall::{Call, Json, Object};

use super::{
    dialect::{DISCOVER, LEGACY_VERSIONS, TOOLS_CALL},
    upstream::Link,
};

/// The `result` of `method` as an older client can take it, if it cannot as it is.
pub(super) fn narrowed(method: &str, result: &Object) -> Option<Object> {
    match method {
        TOOLS_CALL => {
            let output = result.get("structuredContent").filter(|output| !output.is_object())?;
            let mut result = result.clone();
            if result.get("content").and_then(Json::as_array).is_none_or(|content| content.is_empty()) {
                let block = Object::new().with("type", "text").with("text", output.raw());
                result.set("content", Json::from_iter([block.into()]));
            }
            result.remove("structuredContent");
            Some(result)
        }
        "tools/list" => {
            let mut tools = result.get("tools").filter(|it| it.raw().contains("outputSchema"))?.as_array()?;
            let is_wide = |tool: &Json| {
                tool.get("outputSchema").is_some_and(|it| it.get("type") != Some("object".into()))
            };
            let mut wide = tools.iter_mut().filter(|tool| is_wide(tool)).peekable();
            wide.peek()?;
            for tool in wide {
                let mut members = tool.as_object()?;
                members.remove("outputSchema");
                *tool = members.into();
            }
            Some(result.clone().with("tools", Json::from_iter(tools)))
        }
        _ => None,
    }
}

impl Link {
    /// Whether the server has no older revision, in which it would have answered an older client itself.
    pub(super) async fn is_only_modern(&self) -> bool {
        let ask = async || {
            let reply = self.send(Call::request(DISCOVER, Object::new())).await;
            let versions = reply.result().and_then(|it| it.get("supportedVersions")?.as_array()).ok_or(())?;
            Ok::<_, ()>(!LEGACY_VERSIONS.into_iter().any(|legacy| versions.contains(&legacy.into())))
        };
        self.only_modern.get_or_try_init(ask).await == Ok(&true)
    }
}
