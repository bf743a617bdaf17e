use proptest::prelude::*;
use serde_json::json;

use super::*;

fn scope(arguments: &str) -> Object {
    Object::parse(format!(r#"{{"arguments": {arguments}}}"#)).unwrap()
}

fn with_value(value: &str) -> Object {
    scope(&json!({"v": value}).to_string())
}

#[test]
fn text_takes_values_and_keeps_other_braces() {
    let scope = scope(r#"{"s": "a\"b", "n": 9007199254740993, "t": "{/arguments/s}", "j": "{\"id\": 4}"}"#);
    for (template, text) in [
        ("<{/arguments/s}>", "<a\"b>"),
        ("{ /arguments/n }", "9007199254740993"),
        ("{/arguments/t}", "{/arguments/s}"),
        ("{/arguments/j/id}", "4"),
        (r#"{"a": {"b": {/arguments/j/id}}}"#, r#"{"a": {"b": 4}}"#),
        ("HEAD^{{}commit} @{1} {{.Id}} {}", "HEAD^{commit} @{1} {{.Id}} {}"),
        ("{/arguments/none?}", ""),
    ] {
        assert_eq!(template.parse::<Template>().unwrap().render(&scope).unwrap(), text, "{template}");
    }
}

#[test]
fn a_mistyped_placeholder_is_an_error_when_parsed() {
    for (template, said) in [
        ("{/arguments/title", "not closed"),
        ("{title}", "{title} points at nothing"),
        ("{arguments.title}", "points at nothing"),
        ("{/args/title}", "points at nothing"),
        ("{/arguments/a~b}", "tilde"),
    ] {
        let error = template.parse::<Template>().unwrap_err().to_string();
        assert!(error.contains(said), "{template}: {error}");
    }
}

#[test]
fn a_missing_or_null_value_is_named() {
    let template: Template = "{/arguments/id}".parse().unwrap();
    for arguments in ["{}", r#"{"id": null}"#] {
        let error = template.render(&scope(arguments)).unwrap_err();
        assert_eq!(error.to_string(), "there is no value at /arguments/id");
    }
}

#[test]
fn json_keeps_the_type_of_a_lone_value_and_leaves_out_optional_ones() {
    let template = json!({
        "a": "{/arguments/n}", "b": "#{/arguments/n}", "c": ["{/arguments/x?}", 1], "d": "{/arguments/x?}",
        "e": "{/arguments/rows/*/id}", "f": "{/arguments/nil}", "g": "{/arguments/none/*/id}",
    });
    let scope = scope(r#"{"n": 1.50, "rows": [{"id": 1}, {"id": "2"}], "nil": null, "none": []}"#);
    let rendered = JsonTemplate::try_from(template).unwrap().render(&scope).unwrap();
    assert_eq!(rendered.raw(), r##"{"a":1.50,"b":"#1.50","c":[1],"e":[1,"2"],"f":null,"g":[]}"##);
}

#[test]
fn urls_encode_values() {
    let scope = scope(r#"{"id": "a/b c?#", "tags": ["x", "y&z"]}"#);
    for (template, url) in [
        ("http://h:81/t/{/arguments/id}.json", "http://h:81/t/a%2Fb%20c%3F%23.json"),
        ("http://h?tag={/arguments/tags}&n={/arguments/n?}&all", "http://h/?tag=x&tag=y%26z&all"),
        ("http://h/t/?n={/arguments/n?}#top", "http://h/t/"),
    ] {
        assert_eq!(template.parse::<UrlTemplate>().unwrap().render(&scope).unwrap().as_str(), url);
    }
}

#[test]
fn a_value_has_no_place_in_the_origin() {
    for template in [
        "{/result/url}",
        "https://{/result/h}/x",
        "https://h{/result/p}",
        "http://h:{/result/p}/",
        "file:///x",
        "h/x",
    ] {
        assert_eq!(template.parse::<UrlTemplate>().unwrap_err(), TemplateError::Origin, "{template}");
    }
}

#[test]
fn a_value_cannot_climb_the_path() {
    let template: UrlTemplate = "http://h/t/{/arguments/v}/state".parse().unwrap();
    for value in ["..", ".", "", "../admin", r"a\..\b"] {
        assert!(matches!(template.render(&with_value(value)), Err(RenderError::Refused(..))), "{value}");
    }
}

#[test]
fn a_value_cannot_become_an_option() {
    for (words, expected) in [
        (&["rm", "{/arguments/v}"][..], None),
        (&["rm", "-{/arguments/v}"], None),
        (&["rm", "--", "{/arguments/v}"], Some(&["--", "-rf"][..])),
        (&["git", "--grep={/arguments/v}", "--n={/arguments/n?}"], Some(&["--grep=-rf"])),
    ] {
        let rendered = CommandTemplate::new(words).unwrap().render(&with_value("-rf")).ok();
        assert_eq!(
            rendered,
            expected.map(|words| words.iter().map(|&word| word.into()).collect()),
            "{words:?}"
        );
    }
}

#[test]
fn a_value_cannot_be_the_program_or_its_script() {
    for (words, allowed) in [
        (&[][..], false),
        (&["{/arguments/v}"], false),
        (&["/bin/sh", "-c", "echo {/arguments/v}"], false),
        (&["env", "bash", "-lc", "--", "{/arguments/v}"], false),
        (&["python3.11", "-c", "print({/arguments/v})"], false),
        (&["node", "--eval={/arguments/v}"], false),
        (&["CMD.exe", "/c", "echo", "{/arguments/v}"], false),
        (&["sh", "-c", "echo \"$1\"", "sh", "{/arguments/v}"], true),
        (&["python3", "check.py", "{/arguments/v}"], true),
        (&["grep", "-c", "{/arguments/v}"], true),
    ] {
        assert_eq!(CommandTemplate::new(words).is_ok(), allowed, "{words:?}");
    }
}

proptest! {
    #[test]
    fn no_value_changes_the_shape_of_a_url(value in r"[a-z./\\%2eE?#&=@: \t]{0,12}") {
        let template: UrlTemplate = "https://h/t/{/arguments/v}/x?q={/arguments/v}".parse().unwrap();
        if let Ok(url) = template.render(&with_value(&value)) {
            prop_assert!(url.as_str().starts_with("https://h/t/"));
            prop_assert_eq!(url.path_segments().unwrap().count(), 3);
            prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), value.into())]);
        }
    }

    #[test]
    fn parsing_never_panics(text in r"(http://h|[{}/?#&=~é]|arguments|\{/arguments\}){0,10}") {
        let _ = (text.parse::<UrlTemplate>(), CommandTemplate::new([&text]));
    }
}
