//! Templates for JSON values.

use serde::Deserialize;
use serde_json::Value;

use super::{RenderError, Template, TemplateError};
use crate::{Json, Object, Pointer};

/// A JSON value whose strings are [`Template`]s. A lone placeholder keeps its value's type and digits.
///
/// ```
/// # use surecall_health_core::{JsonTemplate, Object};
/// let template = JsonTemplate::try_from(serde_json::json!({"id": "{/arguments/order}"}))?;
/// let scope = Object::parse(r#"{"arguments": {"order": 18446744073709551617}}"#)?;
/// assert_eq!(template.render(&scope)?.raw(), r#"{"id":18446744073709551617}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct JsonTemplate(Node);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Node {
    Scalar(Json),
    Text(Template),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl JsonTemplate {
    /// Fills in the values. It is `null` if it is only an optional value that is missing.
    pub fn render(&self, scope: &Object) -> Result<Json, RenderError> {
        Ok(self.render_optional(scope)?.unwrap_or(Json::NULL))
    }

    /// Fills in the values. It is `None` if it is only an optional value that is missing.
    pub fn render_optional(&self, scope: &Object) -> Result<Option<Json>, RenderError> {
        self.0.render(scope)
    }

    /// The pointers of its placeholders.
    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.0.pointers().into_iter()
    }
}

/// An empty object.
impl Default for JsonTemplate {
    fn default() -> Self {
        Self(Node::Object(Vec::new()))
    }
}

impl Node {
    fn parse(value: Value) -> Result<Self, TemplateError> {
        Ok(match value {
            Value::String(text) => Self::Text(text.parse()?),
            Value::Array(items) => Self::Array(items.into_iter().map(Self::parse).collect::<Result<_, _>>()?),
            Value::Object(members) => {
                let members =
                    members.into_iter().map(|(key, value)| Self::parse(value).map(|node| (key, node)));
                Self::Object(members.collect::<Result<_, _>>()?)
            }
            scalar => Self::Scalar(scalar.into()),
        })
    }

    fn render(&self, scope: &Object) -> Result<Option<Json>, RenderError> {
        match self {
            Self::Scalar(value) => Ok(Some(value.clone())),
            Self::Text(template) => match template.lone() {
                Some(slot) => slot.require(slot.find(scope)),
                None => Ok(template.fill(scope, |text| text.into())?.as_deref().map(Json::from)),
            },
            Self::Array(items) => items
                .iter()
                .filter_map(|item| item.render(scope).transpose())
                .collect::<Result<_, _>>()
                .map(Some),
            Self::Object(members) => {
                let mut object = Object::new();
                for (key, member) in members {
                    if let Some(value) = member.render(scope)? {
                        object.set(key, value);
                    }
                }
                Ok(Some(object.into()))
            }
        }
    }

    fn pointers(&self) -> Vec<&Pointer> {
        match self {
            Self::Scalar(_) => Vec::new(),
            Self::Text(template) => template.pointers().collect(),
            Self::Array(items) => items.iter().flat_map(Self::pointers).collect(),
            Self::Object(members) => members.iter().flat_map(|(_, member)| member.pointers()).collect(),
        }
    }
}

impl TryFrom<Value> for JsonTemplate {
    type Error = TemplateError;

    fn try_from(value: Value) -> Result<Self, TemplateError> {
        Node::parse(value).map(Self)
    }
}
