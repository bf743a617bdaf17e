//! An async function as a guarded tool. It outlasts its timeout and the model asks again, yet it runs once.

use std::{
    convert::Infallible,
    error::Error,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::Deserialize;
use serde_json::json;
use surecall::{
    Ledger, Outcome, Surecall, Tool,
    endpoint::{Function, LocalTool},
};
use tokio::time::sleep;

#[derive(Deserialize)]
struct Mail {
    to: String,
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    let outbox = Arc::new(Mutex::new(Vec::new()));
    let sent = Arc::clone(&outbox);
    let send = Function::new(move |mail: Mail| {
        let outbox = Arc::clone(&outbox);
        async move {
            sleep(Duration::from_secs(30)).await;
            outbox.lock().unwrap().push(mail.to);
            Ok::<_, Infallible>("sent")
        }
    });
    let mail = Surecall::local([LocalTool::new("send_mail", send)], Ledger::memory())
        .tool("send_mail", Tool::write().timeout(Duration::from_secs(10)))
        .connect()
        .await?;

    let first = mail.call("send_mail", json!({"to": "ada@example.com"})).await;
    println!("{}\n", first.for_model());
    assert!(matches!(first, Outcome::Uncertain(_)));

    sleep(Duration::from_secs(60)).await;
    let again = mail.call("send_mail", json!({"to": "ada@example.com"})).await;
    println!("{}", again.for_model());
    assert!(matches!(again, Outcome::Success(_)));
    assert_eq!(*sent.lock().unwrap(), ["ada@example.com"]);
    Ok(())
}
