//! What the state decides about repeats and grants, as short stories that end alike on each store.

use futures_util::future::join_all;
use serde_json::{Value, json};
use surecall_testkit::Script;

use self::Step::*;
use crate::site::Site;

const ONCE: &str = "[[approvals]]\ntools = ['refund']\nvalid = 'once'";
const TIMED: &str = "[[approvals]]\ntools = ['refund']\nvalid = '1h'\nbind = ['/order']";
const ASKS: &str = "approval_pending";

enum Step {
    /// The server does this with the next call to the tool.
    Next(Script),
    /// A call for this order, and the status or code that it must get.
    Call(u64, &'static str),
    /// The same, with another amount, which `TIMED` does not bind.
    Reworded(u64, &'static str),
    /// The same, always under one operation name.
    Named(u64, &'static str),
    /// A reviewer's word on the request that the last call was told of.
    Decide(&'static str),
    /// Kills the proxy, and starts one for this agent.
    Restart(&'static str),
    /// The server rewords the tool's description.
    Redefine,
    /// This many requests wait for a reviewer.
    Pending(usize),
}

/// Its name, the tool, more config, the effects at its end, and its steps.
type Story = (&'static str, &'static str, &'static str, usize, Vec<Step>);

#[rustfmt::skip]
fn stories() -> Vec<Story> {
    let lost = || Next(Script::reset().after_commit());
    let refused = || Next(Script::http(429).header("retry-after", "0"));
    let granted = |then: Vec<Step>| [Call(1, ASKS), Decide("approve")].into_iter().chain(then).collect();
    vec![
        ("a doubt holds its repeats, and no other write", "refund", "", 2,
            vec![lost(), Call(1, "uncertain"), Restart("bot"), Call(1, "uncertain"), Call(2, "unverified")]),
        ("a doubt is one agent's", "refund", "", 2,
            vec![lost(), Call(1, "uncertain"), Restart("other"), Call(1, "unverified")]),
        ("a refusal leaves no doubt", "refund", "", 1,
            vec![Next(Script::rpc_error(-32601, "no")), Call(1, "failed"), refused(), Call(1, "unverified")]),
        ("a key makes the resend safe", "order", "", 1,
            vec![lost(), Call(1, "unverified")]),
        ("a verifier settles a lost reply", "create_ticket", "", 1,
            vec![lost(), Call(1, "verified")]),
        ("a verifier catches a false success", "create_ticket", "", 0,
            vec![Next(Script::pretend()), Call(1, "missing")]),
        ("an error after the commit holds the repeat", "create_ticket", "", 1,
            vec![Next(Script::tool_error("no").after_commit()), Call(1, "failed"), Call(1, "failed")]),
        ("a name runs once", "refund", "", 1,
            vec![Named(1, "unverified"), Restart("bot"), Named(1, "unverified"), Named(2, "operation_conflict")]),
        ("a pending request is reused", "refund", ONCE, 0,
            vec![Call(1, ASKS), Restart("bot"), Call(1, ASKS), Pending(1)]),
        ("a denial is told once", "refund", ONCE, 0,
            vec![Call(1, ASKS), Decide("deny"), Call(1, "approval_denied"), Pending(0), Call(1, ASKS)]),
        ("a grant outlives a crash, and runs once", "refund", ONCE, 1,
            granted(vec![Restart("bot"), Call(1, "unverified"), Call(1, ASKS)])),
        ("a refused attempt keeps its grant", "refund", ONCE, 1,
            granted(vec![refused(), Call(1, "unverified")])),
        ("an approved call in doubt asks nobody again", "refund", ONCE, 1,
            granted(vec![lost(), Call(1, "uncertain"), Call(1, "uncertain"), Pending(0)])),
        ("a grant covers what it binds, and no more", "refund", TIMED, 2,
            granted(vec![Call(1, "unverified"), Reworded(1, "unverified"), Call(2, ASKS)])),
        ("a grant is one agent's", "refund", TIMED, 0,
            granted(vec![Restart("other"), Call(1, ASKS)])),
        ("a revoked grant is gone", "refund", TIMED, 0,
            granted(vec![Decide("revoke"), Call(1, ASKS)])),
        ("a new definition voids the grant", "refund", TIMED, 0,
            granted(vec![Redefine, Restart("bot"), Call(1, ASKS)])),
    ]
}

async fn play(site: &Site, (name, tool, _, effects, steps): &Story) {
    let story = format!("{name}, on {}", site.state.split(':').next().unwrap());
    let (mut proxy, mut verdict) = (site.proxy().await, Value::Null);
    for (index, step) in steps.iter().enumerate() {
        match step {
            Call(order, told) | Reworded(order, told) | Named(order, told) => {
                let amount = if matches!(step, Reworded(..)) { 2 } else { 1 };
                let arguments = json!({"title": format!("order {order}"), "order": order, "amount": amount});
                let mut params = json!({"name": tool, "arguments": arguments});
                if matches!(step, Named(..)) {
                    params["_meta"] = json!({"surecall/operation": "the-one"});
                }
                verdict = proxy.request("tools/call", params).await.verdict().clone();
                assert!(
                    verdict["status"] == *told || verdict["code"] == *told,
                    "{story}, {index}: {verdict}"
                );
            }
            Next(script) => site.desk.once(tool, script.clone()),
            Decide(word) => {
                let id = verdict["approval"]["id"].as_str().unwrap();
                site.text(&["approvals", word, id, "--reason", "I looked"]).await;
            }
            Restart(agent) => {
                proxy.kill().await;
                site.call_as(agent);
                proxy = site.proxy().await;
            }
            Redefine => site.desk.set_tool(site.desk.tool(tool).unwrap().with("description", "Does more.")),
            Pending(count) => {
                let pending = site.json(&["approvals", "list"]).await;
                assert_eq!(pending.as_array().unwrap().len(), *count, "{story}, {index}");
            }
        }
    }
    assert_eq!(site.desk.effects(tool), *effects, "{story}");
}

#[tokio::test]
async fn repeats_and_grants_end_alike_on_each_store() {
    for story in stories() {
        join_all(Site::all(story.2).await.iter().map(|site| play(site, &story))).await;
    }
}
