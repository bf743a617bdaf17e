//! Reading one argument as every server would.

use surecall_health_core::{Json, Pointer, text::caseless};

/// What the arguments hold at a pointer.
pub(crate) enum Argument {
    Found(Json),
    Absent,
    /// Servers could disagree on it, so the gate must assume the worst.
    Ambiguous,
}

impl Argument {
    pub(crate) fn at(pointer: &Pointer, arguments: &Json) -> Self {
        let mut value = arguments.clone();
        for step in pointer.steps() {
            let child = if let Some(object) = value.as_object() {
                let mut alike = object.iter().filter(|(key, _)| same_name(key, &step));
                match (alike.next(), alike.next()) {
                    (None, _) => None,
                    (Some((key, child)), None) if key == step => Some(child.clone()),
                    _ => return Self::Ambiguous,
                }
            } else if let (Some(items), Ok(index)) = (value.as_array(), step.parse::<usize>()) {
                items.into_iter().nth(index)
            } else if value.is_null() {
                None
            } else {
                // Some servers open a string that holds JSON, or take an array for an object's members.
                return Self::Ambiguous;
            };
            let Some(child) = child else { return Self::Absent };
            value = child;
        }
        Self::Found(value)
    }
}

/// Whether some server would take these for one name. Go ignores case, and others `_`, `-` or spaces.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    folded(a) == folded(b)
}

pub(crate) fn folded(name: &str) -> String {
    caseless(&name.replace(|char: char| char.is_whitespace() || matches!(char, '_' | '-'), ""))
}
