//! A guest's stdout and stderr, as the stream types that wasmtime-wasi needs.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmcontroller_core::limits::RESPONSE_BYTES;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamError, StreamResult},
};

use super::{GuestError, Log, log::Stream};

/// How much a guest is told that it may write at once.
const WRITE_BYTES: usize = 64 << 10;

/// Where a stream's bytes go.
#[derive(Clone)]
pub enum Output {
    Log(Log, Stream),
    /// A WASI command's stdout is its response.
    Response(Arc<Mutex<Vec<u8>>>),
}

impl Output {
    fn append(&self, bytes: &[u8]) -> Result<(), GuestError> {
        match self {
            Self::Log(log, stream) => log.print(*stream, bytes),
            Self::Response(response) => {
                let mut response = response.lock();
                if response.len() + bytes.len() > RESPONSE_BYTES {
                    return Err(GuestError::ResponseTooLarge);
                }
                response.extend_from_slice(bytes);
                Ok(())
            }
        }
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes).map_err(|error| StreamError::Trap(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BYTES)
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
