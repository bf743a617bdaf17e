use serde_json::json;
use surecall_health_core::{
    CommandTemplate, Json, JsonTemplate, Object, Pointer, RenderError, Template, TemplateError, UrlTemplate,
};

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
        ("a {b c} {é", "a {b c} {é"),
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
        ("{ order_id}", "{order_id} points at nothing"),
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
        ("http://h/?a=b=c?d&{/arguments/id}=1", "http://h/?a=b=c?d&a%2Fb%20c%3F%23=1"),
        ("http://h/?a={/arguments/id}&b=c?d?e#x#y", "http://h/?a=a%2Fb%20c%3F%23&b=c?d?e"),
        ("http://h/?a{/arguments/n?}=1", "http://h/"),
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
        "ftp://h/x",
        "http:h/a/b",
    ] {
        assert_eq!(template.parse::<UrlTemplate>().unwrap_err(), TemplateError::Origin, "{template}");
    }
}

#[test]
fn fixed_text_cannot_combine_with_a_value() {
    for template in ["http://h/?q=%{/arguments/v}", "http://h/%2{/arguments/v}", "http://h/.\t{/arguments/v}"]
    {
        assert_eq!(template.parse::<UrlTemplate>(), Err(TemplateError::Unescaped), "{template}");
    }
    let escaped: UrlTemplate = "http://h/?q=%25{/arguments/v}".parse().unwrap();
    assert_eq!(escaped.render(&with_value("41")).unwrap().query(), Some("q=%2541"));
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
        (&["rm", "-f", "{/arguments/v}"], None),
        (&["rm", "--", "--", "a", "{/arguments/v}"], Some(&["--", "--", "a", "-rf"][..])),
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
        (&[""], false),
        (&["{/arguments/v}"], false),
        (&["bin/{/arguments/v}"], false),
        (&["perl", "-e", "{/arguments/v}"], false),
        (&["perl", "-e", "one", "-e", "{/arguments/v}"], false),
        (&["ssh", "host", "ls", "{/arguments/v}"], false),
        (&["timeout", "5", "/usr/bin/ssh", "host", "{/arguments/v}"], false),
        (&["timeout", "5", "ls", "{/arguments/v}"], true),
        (&["grep", "-r", "ssh", "{/arguments/v}"], true),
        (&["git", "-C", "/etc/ssh", "log", "--", "{/arguments/v}"], true),
        (&["pwsh", "Get-Item", "{/arguments/v}"], false),
        (&["pwsh", "-File", "check.ps1", "{/arguments/v}"], true),
        (&["sh", "-e", "check.sh", "{/arguments/v}"], true),
        (&["bash", "--norc", "check.sh", "--", "--norc", "{/arguments/v}"], true),
        (&["bash", "--norc", "{/arguments/v}"], true),
        (&["node", "-e", "run()", "{/arguments/v}"], true),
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

#[test]
fn a_path_takes_plain_values_and_no_optional_ones() {
    let template: UrlTemplate = "https://h:8/t/{/arguments/v}".parse().unwrap();
    assert_eq!(template.render(&with_value("a.b")).unwrap().as_str(), "https://h:8/t/a.b");
    assert_eq!(template.origin().as_str(), "https://h:8/");
    let error = "http://h/{/arguments/v?}".parse::<UrlTemplate>().unwrap_err();
    assert!(matches!(error, TemplateError::OptionalPath(_)), "{error}");
}

#[test]
fn a_command_gets_one_argument_for_each_item_and_none_with_a_nul() {
    let command = CommandTemplate::new(["ls", "{/arguments/v}"]).unwrap();
    assert_eq!(command.program(), "ls");
    assert_eq!(command.render(&scope(r#"{"v": ["a b", 2]}"#)).unwrap(), ["a b", "2"]);
    assert!(command.render(&with_value("a\0b")).unwrap_err().to_string().contains("NUL"));
}

#[test]
fn a_list_that_lacks_the_value_is_not_an_empty_list() {
    let template = JsonTemplate::try_from(json!("{/arguments/rows/*/id}")).unwrap();
    for arguments in ["{}", r#"{"rows": [{}]}"#] {
        assert!(matches!(template.render(&scope(arguments)), Err(RenderError::Missing(_))), "{arguments}");
    }
}

#[test]
fn json_that_is_only_a_missing_optional_value_is_none_or_null() {
    let template = JsonTemplate::try_from(json!("{/arguments/v?}")).unwrap();
    assert_eq!(template.render_optional(&scope("{}")), Ok(None));
    assert_eq!(template.render(&scope("{}")), Ok(Json::NULL));
    assert_eq!(JsonTemplate::default().render(&scope("{}")), Ok(Json::EMPTY_OBJECT));
}

#[test]
fn every_kind_is_read_from_a_config_and_lists_the_values_that_it_uses() {
    let text: Template = serde_json::from_str(r#""{/result/a} and {/item/b}""#).unwrap();
    let json: JsonTemplate = serde_json::from_str(r#"[1, "{/result/a}", {"k": "{/item/b}"}]"#).unwrap();
    let url: UrlTemplate = serde_json::from_str(r#""http://h/{/result/a}?k={/item/b}""#).unwrap();
    let command: CommandTemplate = serde_json::from_str(r#"["ls", "{/result/a}", "{/item/b}"]"#).unwrap();
    let all: [Vec<&Pointer>; 4] = [
        text.pointers().collect(),
        json.pointers().collect(),
        url.pointers().collect(),
        command.pointers().collect(),
    ];
    for pointers in all {
        assert_eq!(pointers.iter().map(|it| it.as_str()).collect::<Vec<_>>(), ["/result/a", "/item/b"]);
    }
}
