//! The way to a legacy client for messages that belong to no request.

use parking_lot::Mutex;
use surecall::Object;

use super::{
    dialect,
    outlet::{Drain, Outlet, outlet},
};

/// How many bytes wait for a client that has no stream open.
const WAITING: usize = 64 << 10;

/// On stdio it is always open. On HTTP a client opens it with a GET, if it wants to.
#[derive(Default)]
pub(super) struct Home(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Empty,
    Waiting(Outlet, Drain),
    Attended(Outlet),
    Closed,
}

impl Home {
    pub(super) fn at(outlet: Outlet) -> Self {
        Self(Mutex::new(State::Attended(outlet)))
    }

    /// Opens a stream in place of any other, and hands it what has waited.
    pub(super) fn attend(&self) -> Drain {
        let mut state = self.0.lock();
        let (next, drain) = match (std::mem::take(&mut *state), outlet()) {
            (State::Closed, (_, ended)) => (State::Closed, ended),
            (State::Waiting(outlet, drain), _) | (_, (outlet, drain)) => (State::Attended(outlet), drain),
        };
        *state = next;
        drain
    }

    pub(super) fn is_attended(&self) -> bool {
        matches!(&*self.0.lock(), State::Attended(outlet) if !outlet.is_closed())
    }

    /// Where a message can go now, if anywhere.
    pub(super) fn outlet(&self) -> Option<Outlet> {
        let mut state = self.0.lock();
        match &*state {
            State::Attended(outlet) if !outlet.is_closed() => Some(outlet.clone()),
            State::Waiting(outlet, _) => (outlet.backlog() < WAITING).then(|| outlet.clone()),
            State::Closed => None,
            State::Empty | State::Attended(_) => {
                let (outlet, drain) = outlet();
                *state = State::Waiting(outlet.clone(), drain);
                Some(outlet)
            }
        }
    }

    /// Tells the client to ask for `list` again.
    pub(super) fn announce(&self, list: &str) {
        if let Some(outlet) = self.outlet() {
            outlet.tell(None, &dialect::list_changed(list), &Object::new());
        }
    }

    pub(super) fn close(&self) {
        *self.0.lock() = State::Closed;
    }
}
