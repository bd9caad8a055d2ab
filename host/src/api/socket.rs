//! A client's socket, with a time limit on writing. Without one, a client that stops reading keeps its place for ever.

use std::{
    io,
    io::IoSlice,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Sleep, sleep},
};

const MIB: usize = 1 << 20;

pub struct Socket {
    stream: TcpStream,
    time_per_mib: Duration,
    /// The deadline runs from when a write first has to wait, until a MiB or the whole answer has gone.
    deadline: Option<Pin<Box<Sleep>>>,
    /// The bytes written since the deadline was set.
    written: usize,
}

impl Socket {
    pub fn new(stream: TcpStream, time_per_mib: Duration) -> Self {
        Self { stream, time_per_mib, deadline: None, written: 0 }
    }

    fn wait(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.deadline.is_none() {
            self.written = 0;
        }
        let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(self.time_per_mib)));
        ready!(deadline.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(context, slices)? else {
            return self.wait(context);
        };
        self.written += written;
        if self.written >= MIB {
            self.deadline = None;
        }
        Poll::Ready(Ok(written))
    }

    /// hyper then writes an answer from where it is, and does not copy it into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has nothing left to write.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
