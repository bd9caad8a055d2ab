//! A proxy on loopback in front of a test's database server, which breaks connections when it is told to.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Url;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinSet,
};

pub struct Proxy {
    /// The database's URL, through the proxy.
    pub url: String,
    orders: broadcast::Sender<Order>,
    trap: Arc<Mutex<Option<Trap>>>,
    _server: JoinSet<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Cut,
    Silence,
}

/// A fault that waits for the first connection that sends `cue`.
#[derive(Clone, Copy)]
struct Trap {
    cue: &'static str,
    harm: Harm,
}

#[derive(Clone, Copy, PartialEq)]
enum Harm {
    LoseCommitReply,
    Stall,
    HideReset,
}

/// The length of PostgreSQL's message that ends a statement. Either server waits for these last bytes.
const ENDING: usize = 5;

impl Proxy {
    pub async fn start(database: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = Url::parse(database).unwrap();
        let is_mysql = url.scheme() == "mysql";
        let (usual_port, no_tls) = if is_mysql { (3306, "ssl-mode=disabled") } else { (5432, "sslmode=disable") };
        let target = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(usual_port));
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query(Some(no_tls));

        let mut proxy =
            Self { url: url.into(), orders: broadcast::Sender::new(16), trap: Arc::default(), _server: JoinSet::new() };
        let orders = proxy.orders.clone();
        let trap = Arc::clone(&proxy.trap);
        proxy._server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, target.clone(), orders.subscribe(), Arc::clone(&trap)));
                while connections.try_join_next().is_some() {}
            }
        });
        proxy
    }

    /// Closes every connection, also the silent ones.
    pub fn cut(&self) {
        let _ = self.orders.send(Order::Cut);
    }

    /// Leaves every connection half-open: neither side hears anything more. New ones work.
    pub fn silence(&self) {
        let _ = self.orders.send(Order::Silence);
    }

    /// Lets a transaction that contains `cue` commit, and closes its connection in place of the reply.
    pub fn lose_commit_reply(&self, cue: &'static str) {
        *self.trap.lock() = Some(Trap { cue, harm: Harm::LoseCommitReply });
    }

    /// Passes on a statement with `cue` among its values, but not its end, as a client does that freezes.
    pub fn stall(&self, cue: &'static str) {
        *self.trap.lock() = Some(Trap { cue, harm: Harm::Stall });
    }

    /// Closes only the client's side of a transaction that contains `cue`, just before it commits.
    pub fn hide_reset(&self, cue: &'static str) {
        *self.trap.lock() = Some(Trap { cue, harm: Harm::HideReset });
    }

    pub fn is_sprung(&self) -> bool {
        self.trap.lock().is_none()
    }
}

async fn relay(
    mut client: TcpStream,
    target: String,
    mut orders: broadcast::Receiver<Order>,
    trap: Arc<Mutex<Option<Trap>>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let mut up = vec![0; 1 << 16];
    let mut down = vec![0; 1 << 16];
    let mut harm = None;
    loop {
        tokio::select! {
            order = orders.recv() => if order == Ok(Order::Silence) { break } else { return Ok(()) },
            read = server.read(&mut down) => match read? {
                0 => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            },
            read = client.read(&mut up) => {
                let sent = &up[..read?];
                let has = |text: &str| sent.windows(text.len()).any(|window| window == text.as_bytes());
                let is_commit = has("COMMIT\0") || has("COMMIT;");
                harm = harm.or_else(|| trap.lock().take_if(|trap| has(trap.cue)).map(|trap| trap.harm));
                match harm {
                    _ if sent.is_empty() => return Ok(()),
                    Some(Harm::Stall) => break server.write_all(&sent[..sent.len() - ENDING]).await?,
                    Some(Harm::LoseCommitReply) if is_commit => {
                        server.write_all(sent).await?;
                        return server.read(&mut down).await.map(drop);
                    }
                    Some(Harm::HideReset) if is_commit => break client.shutdown().await?,
                    _ => server.write_all(sent).await?,
                }
            }
        }
    }
    while orders.recv().await == Ok(Order::Silence) {}
    Ok(())
}
