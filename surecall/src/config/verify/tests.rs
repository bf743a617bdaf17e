use crate::config::Config;

fn problem(table: &str) -> Option<String> {
    let text = format!(
        "state = 'unused'\n[servers.s]\nurl = 'http://localhost/'\n[servers.s.tools.t.verify]\n{table}"
    );
    Config::parse(&text, ".").and_then(|config| config.builder(None)).err().map(|error| error.to_string())
}

#[test]
fn a_table_that_cannot_work_is_refused_with_its_cause() {
    for (table, said) in [
        ("settle = '1s'", "tool `t`: `verify` does not say where to look"),
        ("human = false", "does not say where to look"),
        ("tool = 'f'\nfile = 'x'", "has both `tool` and `file`"),
        ("file = 'x'\nfresh = '/at'", "has `fresh`, which does not go with `file`; that takes root,"),
        ("tool = 'f'", "needs `expect`"),
        ("tool = 'f'\nexpect = {}", "needs `expect`"),
        ("tool = 'f'\nnot_found = ''", "empty `not_found`"),
        ("tool = 'f'\nnot_found = 'x'\narguments = [1]", "needs a table"),
        ("tool = 'f'\nexpect = { '/found' = true }", "start it with /structuredContent"),
        ("tool = 'f'\nexpect = { found = true }", "line 6: \"found\" is not a JSON pointer"),
        ("tool = 'f'\nexpects = {}", "did you mean `expect`?"),
        ("tool = 'f'\narguments = { a = '{title}' }", "line 6: {title} points at nothing"),
        ("http = 'https://{/result/host}/x'", "a fixed host"),
        ("http = 'http://h/'\nbearer_token_env = 'SURECALL_UNSET'", "SURECALL_UNSET, which is not set"),
        ("http = 'http://h/'\nheaders = { 'a b' = 'c' }", "the header \"a b\""),
        ("http = 'http://h/'\neach = '/rows'\nexpect = { '/a' = '{/item}' }", "write \"/arguments/rows\""),
        ("http = 'http://h/'\nexpect = { '/a' = '{/item}' }", "needs `each` and {/item} together"),
        ("http = 'http://h/'\ngone = true\nfresh = '/at'", "has `gone`"),
        ("http = 'http://h/'\nheaders = { a = 'b' }", "in the clear"),
        ("deployment = 'http://ann:pw@h/'\nrevision = { '/v' = 1 }", "in the clear"),
        ("http = 'http://h/?id={/arguments/id}'", "searches by its query"),
        ("deployment = 'http://h/'", "needs one `revision`"),
        ("command = ['sh', '-c', 'ls {/arguments/a}']", "would run as code"),
        ("judge = ['j']", "needs `criteria`"),
        ("judge = ['j']\ncriteria = ['c']\nbar = 80", "at most 1"),
        ("result = true", "needs `expect`"),
        ("any = []", "empty list"),
        ("all = [{ human = true }, { tool = 'f' }]", "item 2 of `all` needs `expect`"),
        ("all = [{ file = 'x', settle = '1s' }]", "has `settle`, which holds for the whole verifier"),
    ] {
        let problem = problem(table).unwrap_or_default();
        assert!(problem.contains(said), "{table}: {problem}");
    }
}
