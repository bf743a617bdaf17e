//! The arguments that a tool's schema says a modern HTTP client must repeat in headers.

use std::collections::HashMap;

use parking_lot::Mutex;
use surecall::{Json, Object};

const ANNOTATION: &str = "x-mcp-header";

/// By tool, each header and the path to its argument, as learnt from the lists that the client was given.
#[derive(Default)]
pub(super) struct Mirror(Mutex<HashMap<String, Vec<Mirrored>>>);

type Mirrored = (String, Vec<String>);

impl Mirror {
    pub(super) fn learn(&self, page: &Object) {
        let mut known = self.0.lock();
        let tools = page.get("tools").filter(|tools| !known.is_empty() || tools.raw().contains(ANNOTATION));
        for tool in tools.and_then(Json::as_array).into_iter().flatten().filter_map(|tool| tool.as_object()) {
            let mut found = Vec::new();
            collect(&tool.object("inputSchema").unwrap_or_default(), &[], &mut found);
            known.insert(tool.text("name").unwrap_or_default().into(), found);
        }
    }

    /// Each header of a `tools/call` with these `params`, and the argument that it must repeat, if any.
    pub(super) fn expected(&self, params: &Object) -> Vec<(String, Option<Json>)> {
        let known = self.0.lock();
        let mirrored = params.text("name").and_then(|tool| known.get(&*tool)).into_iter().flatten();
        let argument =
            |path: &[String]| path.iter().try_fold(params.get("arguments")?.clone(), |it, key| it.get(key));
        mirrored.map(|(header, path)| (header.clone(), argument(path).filter(|it| !it.is_null()))).collect()
    }
}

fn collect(schema: &Object, path: &[String], found: &mut Vec<Mirrored>) {
    found.extend(schema.text(ANNOTATION).map(|name| (format!("mcp-param-{name}"), path.to_vec())));
    let properties = schema.object("properties").unwrap_or_default();
    for (name, property) in properties.iter().filter(|(_, property)| property.raw().contains(ANNOTATION)) {
        collect(&property.as_object().unwrap_or_default(), &[path, &[name.into_owned()]].concat(), found);
    }
}
