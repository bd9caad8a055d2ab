//! Outgoing `wasi:http`. Bodies are held whole, so that no request outlasts its answer's arrival.

use std::{sync::Arc, time::Duration};

use http_body_util::{BodyExt, Full, Limited};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::{Capabilities, Session};
use crate::{
    db,
    domain::{Invalid, budget::Share, invalid, require},
    egress,
    egress::Outlet,
    telemetry::traces,
};

const MAX_CALLS: u32 = 1000;
const MAX_OPEN: usize = 8;
const MAX_BODY_MIB: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(60);

type Finished = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// Keeps count of a run's requests. Each request holds a clone of both `Arc`s, whose reference counts do the counting.
#[derive(Default)]
pub(super) struct HttpCalls {
    /// The number of requests since the last checkpoint.
    pub made: u32,
    /// Held until the answer has arrived.
    unanswered: Arc<()>,
    /// Held until the guest lets go of the answer.
    open: Arc<()>,
}

struct Call {
    outlet: Outlet,
    _unanswered: Arc<()>,
    open: Arc<()>,
    /// Counts the request's body, and then the answer's, against the memory that all runs share.
    memory: Share,
}

impl HttpCalls {
    pub fn are_answered(&self) -> bool {
        Arc::strong_count(&self.unanswered) == 1
    }
}

impl Session {
    fn start_call(&mut self) -> Result<Call, Invalid> {
        require!(self.tx.run.trigger.declared.calls_http, "the trigger does not declare that it calls HTTP");
        require!(
            self.dry_run.as_ref().is_none_or(|dry_run| !dry_run.refuses_http),
            "a dry run sends no request unless it is given `http`"
        );
        require!(
            !self.tx.is_open(),
            "HTTP is refused while the run holds locks: \
             call before the first write, after a checkpoint, or through an outbox"
        );
        let calls = &mut self.http_calls;
        require!(calls.made < MAX_CALLS, "a run may make {MAX_CALLS} requests between checkpoints");
        require!(
            Arc::strong_count(&calls.open) <= MAX_OPEN,
            "a run may have {MAX_OPEN} requests and answers open at once"
        );
        calls.made += 1;
        Ok(Call {
            outlet: self.tx.plugin.outlet.clone(),
            _unanswered: Arc::clone(&calls.unanswered),
            open: Arc::clone(&calls.open),
            memory: self.tx.db.memory().share(),
        })
    }
}

impl Call {
    /// Counts a body of this size, in place of the one before.
    fn reserve_memory(&mut self, bytes: usize) -> Result<(), Invalid> {
        self.memory.shrink_to(0);
        self.memory.add(bytes);
        require!(!self.memory.is_too_much(db::ASSURED_BYTES), "{}", db::Error::MemoryExhausted);
        Ok(())
    }

    async fn exchange(mut self, request: http::Request<WasiBody>) -> Result<http::Response<WasiBody>, Invalid> {
        let limit = MAX_BODY_MIB << 20;
        let (head, body) = request.into_parts();
        let body = Limited::new(body, limit).collect().await;
        let body =
            body.map_err(|_| invalid!("a request's body must be finished, and may be {MAX_BODY_MIB} MiB long"))?;
        let body = body.to_bytes();
        self.reserve_memory(body.len())?;

        let mut response = self.outlet.send(http::Request::from_parts(head, body)).await?;
        let body = egress::read_up_to(&mut response, limit).await?;
        require!(body.len() <= limit, "an answer's body may be {MAX_BODY_MIB} MiB long");
        self.reserve_memory(body.capacity())?;

        // The closure is never called. It is there to own what must last until the guest drops the body.
        let held = (self.open, self.memory);
        let body = Full::from(body).map_err(move |never| {
            let _lives_as_long_as_the_body = &held;
            Error::from(never)
        });
        Ok(http::Response::from(response).map(|_| body.boxed_unsync()))
    }
}

impl WasiHttpHooks for Capabilities {
    fn send_request(
        &mut self,
        mut request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finished,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Finished), Error>> + Send> {
        let call = match &mut self.session {
            Some(session) => session.start_call(),
            None => Err(invalid!("`describe` cannot call HTTP")),
        };
        if let Some(session) = &self.session {
            traces::pass_on(session.task(), request.headers_mut());
        }
        let guest_limit = options.and_then(|options| options.first_byte_timeout);
        let limit = guest_limit.map_or(TIME_LIMIT, |limit| limit.min(TIME_LIMIT));
        Box::new(async move {
            let answered = tokio::time::timeout(limit, async { call?.exchange(request).await }).await;
            let response = answered.unwrap_or_else(|_| Err(invalid!("there was no answer within {limit:?}")));
            let response = response.map_err(|Invalid(reason)| Error::InternalError(Some(reason)))?;
            Ok((response, Box::new(async { Ok(()) }) as Finished))
        })
    }
}
