//! Standard input and output, without a thread in between where they are pipes or sockets.

use std::{
    io::{self, Write},
    pin::Pin,
    sync::Once,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub(super) fn input() -> Input {
    #[cfg(unix)]
    if let Some(input) = unix::input() {
        return input;
    }
    Box::new(tokio::io::stdin())
}

pub(super) fn output() -> Output {
    #[cfg(unix)]
    if let Some(output) = unix::output() {
        return output;
    }
    Box::new(Blocking)
}

/// A pipe holds this much, so a longer line takes a turn of each process for each such piece.
const PIPE_SIZE: usize = 64 << 10;

pub(super) static INPUT: Pipe = Pipe(Once::new(), || widen(io::stdin()));
pub(super) static OUTPUT: Pipe = Pipe(Once::new(), || widen(io::stdout()));

pub(super) struct Pipe(Once, fn());

impl Pipe {
    /// Makes it hold more, once a line is longer than it.
    pub(super) fn widen_for(&self, line: usize) {
        if line > PIPE_SIZE {
            self.0.call_once(self.1);
        }
    }
}

/// The most that Linux allows by default. All the pipes of a user share a quota, so it is not done up front.
#[cfg(target_os = "linux")]
fn widen(pipe: impl std::os::fd::AsFd) {
    _ = nix::fcntl::fcntl(pipe, nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 20));
}

#[cfg(not(target_os = "linux"))]
fn widen<T>(_: T) {}

/// Makes the streams blocking again when it is dropped, for whoever shares them and outlives the proxy.
pub(super) struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        #[cfg(unix)]
        unix::restore();
    }
}

/// A file or a terminal. It is written on this thread, so that a line that is written is out.
struct Blocking;

impl AsyncWrite for Blocking {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut stdout = io::stdout().lock();
        Poll::Ready(stdout.write_all(bytes).and_then(|()| stdout.flush()).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::File,
        io::{stdin, stdout},
        os::{
            fd::{AsFd, OwnedFd},
            unix::{fs::FileTypeExt, net},
        },
    };

    use tokio::net::{UnixStream, unix::pipe};

    use super::{Input, Output};

    enum Stream {
        Pipe(OwnedFd),
        /// Node gives its children these.
        Socket(OwnedFd),
    }

    impl Stream {
        fn of(stream: impl AsFd) -> Option<Self> {
            let file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
            match file.metadata().ok()?.file_type() {
                kind if kind.is_fifo() => Some(Self::Pipe(file.into())),
                kind if kind.is_socket() => Some(Self::Socket(file.into())),
                _ => None,
            }
        }
    }

    fn socket(fd: OwnedFd) -> Option<UnixStream> {
        let socket = net::UnixStream::from(fd);
        socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket)).ok()
    }

    pub(super) fn input() -> Option<Input> {
        Some(match Stream::of(stdin())? {
            Stream::Pipe(fd) => Box::new(pipe::Receiver::from_owned_fd(fd).ok()?),
            Stream::Socket(fd) => Box::new(socket(fd)?),
        })
    }

    pub(super) fn output() -> Option<Output> {
        Some(match Stream::of(stdout())? {
            Stream::Pipe(fd) => Box::new(pipe::Sender::from_owned_fd(fd).ok()?),
            Stream::Socket(fd) => Box::new(socket(fd)?),
        })
    }

    pub(super) fn restore() {
        for Stream::Pipe(fd) | Stream::Socket(fd) in
            Stream::of(stdin()).into_iter().chain(Stream::of(stdout()))
        {
            // The call is the same for any kind of file.
            _ = net::UnixStream::from(fd).set_nonblocking(false);
        }
    }
}
