//! What the person who runs a server can do about a failed listing.

use surecall::{Code, Verdict};

pub(super) fn of(verdict: &Verdict) -> String {
    let Some(code) = verdict.code else { return verdict.advice() };
    match (code, verdict.http_status) {
        (Code::SpawnFailed, _) => "Install the program, or give its full path in `command`.".into(),
        (Code::Unreachable, _) => "Start the server, or correct the host and port in `url`.".into(),
        (Code::ConnectionLost, _) => {
            "Run the server by hand to see why it stops; it may lack a setting.".into()
        }
        (Code::RateLimited | Code::Unavailable | Code::ServerError | Code::CircuitOpen, _) => {
            "The trouble is at the server: try again later, or tell whoever runs it.".into()
        }
        (Code::Timeout, _) => {
            "Check that it is an MCP server; if it is only slow to start, raise --timeout.".into()
        }
        // Only the stack knows how this server's tokens are come by, so the command is in the cause.
        (Code::InvalidToken | Code::InsufficientScope, _) => {
            "Get a token that works; if it comes from a variable, renew it there.".into()
        }
        (Code::SignInPending, _) => "Finish the sign-in that is under way.".into(),
        (Code::RefreshUnavailable, _) => {
            "Check `token_url`, or try again when the token endpoint is back.".into()
        }
        (Code::Forbidden, _) => "Ask whoever runs the server, or the firewall before it, for access.".into(),
        (Code::Redirected, _) => {
            "Put the final address in `url`, or sign in if it leads to a login page.".into()
        }
        (Code::TooLarge, _) => "Raise `max_message_size`.".into(),
        (Code::MethodNotFound, _) => "The server offers no tools, so there is nothing to guard.".into(),
        (_, Some(404 | 405)) => {
            "Correct the path in `url`: it is most often /mcp, and never the older /sse.".into()
        }
        _ => "Check that `url` or `command` leads to an MCP server, on Streamable HTTP or stdio.".into(),
    }
}
