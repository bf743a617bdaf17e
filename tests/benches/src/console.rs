//! A running `surecall console`, and a visitor who is signed in to it.

use std::{path::Path, process::Stdio};

use http::{StatusCode, header};
use reqwest::{Client, Url, redirect::Policy};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{Result, contender::surecall_program};

pub(crate) struct Console {
    client: Client,
    link: Url,
    cookie: String,
    _process: Child,
}

#[derive(Deserialize)]
struct Greeting {
    link: String,
}

impl Console {
    pub(crate) async fn start(config: &Path) -> Result<Self> {
        let mut command = Command::new(surecall_program());
        command.args(["console", "--listen", "127.0.0.1:0", "--json", "--config"]).arg(config);
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let stdout = process.stdout.as_mut().ok_or("the console has no stdout")?;
        let line = BufReader::new(stdout).lines().next_line().await?.ok_or("the console ended")?;
        let link: Url = serde_json::from_str::<Greeting>(&line)?.link.parse()?;

        let client = Client::builder().redirect(Policy::none()).build()?;
        let entered = client.get(link.clone()).send().await?;
        let cookie =
            entered.headers().get(header::SET_COOKIE).ok_or("the link signed nobody in")?.to_str()?;
        let cookie = cookie.split(';').next().unwrap_or(cookie).to_owned();
        Ok(Self { client, link, cookie, _process: process })
    }

    pub(crate) async fn load(&self, page: &str) -> Result<()> {
        let response = self
            .client
            .get(self.link.join(&format!("..{page}"))?)
            .header(header::COOKIE, &self.cookie)
            .send()
            .await?;
        match response.status() {
            StatusCode::OK => Ok(response.bytes().await.map(drop)?),
            status => Err(format!("{page} answered {status}").into()),
        }
    }
}
