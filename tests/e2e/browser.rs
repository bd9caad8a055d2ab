//! Headless Chromium, through its driver.

use std::process::Stdio;

use fantoccini::{Client, ClientBuilder, Locator, elements::Element};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::support::{PATIENCE, eventually, process};

pub struct Browser {
    pub client: Client,
    /// The browser ends with its driver, because they talk through a pipe.
    _driver: Child,
}

impl Browser {
    pub async fn start() -> Self {
        let mut driver =
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) = lines.next_line().await.unwrap().unwrap().split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let mut flags = vec![
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,900",
        ];
        flags.extend(process::is_root().then_some("--no-sandbox"));
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".to_owned(), json!({ "args": flags }))].into_iter().collect());
        Self { client: builder.connect(&format!("http://127.0.0.1:{port}")).await.unwrap(), _driver: driver }
    }

    pub async fn open(&self, url: &str) {
        self.client.goto(url).await.unwrap();
    }

    /// Acts on an element, with retries: a live part of a page may be replaced between finding an element and using it.
    async fn with(&self, locator: Locator<'_>, act: impl AsyncFn(Element) -> Result<(), fantoccini::error::CmdError>) {
        let attempt = async || act(self.client.wait().at_most(PATIENCE).for_element(locator).await?).await;
        eventually(Ok::<_, String>(()), async || attempt().await.map_err(|error| format!("{locator:?}: {error}")))
            .await;
    }

    /// Clicks the first button, link or summary that has this text.
    pub async fn click(&self, text: &str) {
        let path = format!("//*[self::button or self::a or self::summary][normalize-space() = '{text}']");
        self.with(Locator::XPath(&path), async |element| element.click().await).await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.with(Locator::Css(selector), async |field| field.clear().await.and(field.send_keys(text).await)).await;
    }

    /// Waits until an element shows this text, however it is spaced.
    pub async fn sees(&self, selector: &str, part: &str) {
        let text = async || {
            let read = async { self.client.find(Locator::Css(selector)).await?.text().await };
            let shown = read.await.unwrap_or_default();
            let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
            if shown.contains(part) { part.to_owned() } else { format!("{selector}: {shown}") }
        };
        eventually(part, text).await;
    }

    pub async fn count(&self, selector: &str) -> usize {
        self.client.find_all(Locator::Css(selector)).await.unwrap().len()
    }
}
