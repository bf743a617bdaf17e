//! JSON text that ends its validation when time or stack runs out.
//!
//! The validator has no limit on either, but it must look at the document to get anywhere. So each look
//! is a step, and a step past the bounds unwinds to [`within`].

use std::{
    borrow::Cow,
    cell::Cell,
    collections::{BTreeMap, HashSet},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::{Duration, Instant},
};

use jsonschema::{
    JsonType,
    json::{Array, Json, JsonText, JsonTextNode, Node, NodeIdentity, Object},
};
use serde_json::{Number, Value};

const STEPS_A_CLOCK_READING: u32 = 64;

thread_local! {
    static STEPS: Cell<u32> = const { Cell::new(0) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The stack grows down, and must stay above this address.
    static FLOOR: Cell<usize> = const { Cell::new(0) };
    static LONGEST_TEXT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// What a validation may use.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) time: Duration,
    /// In bytes.
    pub(super) stack: usize,
    /// The longest string or name that it may read, and so match against a pattern.
    pub(super) text: Option<usize>,
}

/// The outcome of `validate`, unless it goes past the `bounds`.
pub(super) fn within<T>(bounds: Bounds, validate: impl FnOnce() -> T) -> Option<T> {
    DEADLINE.set(Some(Instant::now() + bounds.time));
    FLOOR.set(stack_position().saturating_sub(bounds.stack));
    LONGEST_TEXT.set(bounds.text);
    let outcome = catch_unwind(AssertUnwindSafe(validate));
    DEADLINE.set(None);
    FLOOR.set(0);
    LONGEST_TEXT.set(None);
    outcome.ok()
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

#[inline]
fn step() {
    let steps = STEPS.get().wrapping_add(1);
    STEPS.set(steps);
    if steps.is_multiple_of(STEPS_A_CLOCK_READING) || stack_position() < FLOOR.get() {
        stop_if_spent();
    }
}

/// A match may take as long as many steps.
#[inline]
fn read(text: Cow<'_, str>) -> Cow<'_, str> {
    match LONGEST_TEXT.get() {
        Some(longest) if text.len() > longest => stop(),
        Some(_) => stop_if_spent(),
        None => {}
    }
    text
}

#[cold]
fn stop_if_spent() {
    let is_late = DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline);
    if is_late || stack_position() < FLOOR.get() {
        stop();
    }
}

#[cold]
fn stop() {
    if cfg!(panic = "unwind") {
        // Unlike a panic, this prints nothing.
        resume_unwind(Box::new(()));
    }
}

/// The representation that validators are compiled for.
pub(super) struct MeteredText;

/// A part of a [`JsonText`] document, each look at which is a step.
#[derive(Clone, Copy)]
pub(super) struct Part<'a>(pub(super) JsonTextNode<'a>);

type TextObject<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Object;
type TextArray<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Array;

pub(super) struct MeteredObject<'a>(TextObject<'a>);
pub(super) struct MeteredArray<'a>(TextArray<'a>);
pub(super) struct Members<'a>(<TextObject<'a> as Object<'a, JsonText>>::MembersIter);
pub(super) struct Elements<'a>(<TextArray<'a> as Array<'a, JsonText>>::ElementsIter);

impl Json for MeteredText {
    type Node<'a> = Part<'a>;
    type PreparedKey = String;
    type StringBuffer = <JsonText as Json>::StringBuffer;

    const KEYS_PER_LOOKUP: usize = JsonText::KEYS_PER_LOOKUP;
    const MEMBERS_PER_PROPERTY: usize = JsonText::MEMBERS_PER_PROPERTY;
    const ACYCLIC: bool = JsonText::ACYCLIC;

    fn prepare_key(key: &str) -> String {
        JsonText::prepare_key(key)
    }

    fn with_string_node<T>(buffer: &mut Self::StringBuffer, text: &str, f: impl FnOnce(Part<'_>) -> T) -> T {
        JsonText::with_string_node(buffer, text, |node| f(Part(node)))
    }
}

macro_rules! in_one_step {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {$(
        #[inline]
        fn $method(&self, $($argument: $kind),*) -> $output {
            step();
            self.0.$method($($argument),*)
        }
    )*};
}

impl<'a> Node<'a, MeteredText> for Part<'a> {
    type Object = MeteredObject<'a>;
    type Array = MeteredArray<'a>;
    type Number = Number;

    in_one_step! {
        as_number() -> Option<Number>;
        as_boolean() -> Option<bool>;
        is_null() -> bool;
        is_number() -> bool;
        is_string() -> bool;
        json_type() -> JsonType;
        string_length() -> Option<u64>;
        equals_value(expected: &Value) -> bool;
        identity() -> Option<NodeIdentity>;
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        step();
        self.0.as_string().map(read)
    }

    #[inline]
    fn as_object(&self) -> Option<MeteredObject<'a>> {
        step();
        self.0.as_object().map(MeteredObject)
    }

    #[inline]
    fn as_array(&self) -> Option<MeteredArray<'a>> {
        step();
        self.0.as_array().map(MeteredArray)
    }

    /// The validator wants a whole value only to quote it in an error, and our errors quote none.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Value::Null)
    }
}

impl<'a> Object<'a, MeteredText> for MeteredObject<'a> {
    type Node = Part<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn get(&self, key: &String) -> Option<Part<'a>> {
        step();
        self.0.get(key).map(Part)
    }

    #[inline]
    fn members(&self) -> Members<'a> {
        Members(self.0.members())
    }
}

impl<'a> Array<'a, MeteredText> for MeteredArray<'a> {
    type Node = Part<'a>;
    type ElementsIter = Elements<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn elements(&self) -> Elements<'a> {
        Elements(self.0.elements())
    }

    /// The validator's own check takes no steps, and is quadratic in arrays that differ only in shape.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.elements().all(|element| seen.insert(Meaning::of(element)))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Part<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        step();
        self.0.next().map(|(name, value)| (read(name), Part(value)))
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Part<'a>;

    #[inline]
    fn next(&mut self) -> Option<Part<'a>> {
        self.0.next().map(Part)
    }
}

/// A value as JSON Schema compares it: `1` is `1.0`, and members have no order.
#[derive(PartialEq, Eq, Hash)]
enum Meaning<'a> {
    Literal(Option<bool>),
    Integer(i128),
    Float(u64),
    Text(Cow<'a, str>),
    List(Vec<Self>),
    Members(BTreeMap<Cow<'a, str>, Self>),
}

impl<'a> Meaning<'a> {
    fn of(part: Part<'a>) -> Self {
        if let Some(text) = part.as_string() {
            Self::Text(text)
        } else if let Some(array) = part.as_array() {
            Self::List(array.elements().map(Self::of).collect())
        } else if let Some(object) = part.as_object() {
            Self::Members(object.members().map(|(name, value)| (name, Self::of(value))).collect())
        } else if let Some(number) = part.as_number() {
            let float = number.as_f64().unwrap_or_default();
            let whole = (float.fract() == 0.0 && float.abs() < 1e30).then_some(float as i128);
            number.as_i128().or(whole).map_or(Self::Float(float.to_bits()), Self::Integer)
        } else {
            Self::Literal(part.as_boolean())
        }
    }
}
