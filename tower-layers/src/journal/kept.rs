//! Answers that a repeat may yet ask for. They stay in memory: a result can quote its arguments, and
//! those never go to disk.

use std::collections::VecDeque;

use parking_lot::Mutex;
use surecall_health_core::{Body, Late, Object, Reply};

const MOST_ANSWERS: usize = 256;
const MOST_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Kept(Mutex<Answers>);

#[derive(Debug, Default)]
struct Answers {
    /// At most one for each operation, the oldest first.
    queue: VecDeque<Answer>,
    bytes: usize,
}

#[derive(Debug)]
struct Answer {
    operation: String,
    body: Body,
    late: Option<Late<Reply>>,
    size: usize,
}

impl Kept {
    /// Keeps what the server said in `reply`, at the cost of the oldest answers.
    pub(super) fn keep(&self, operation: &str, reply: &Reply) {
        let (body, late, size) =
            (reply.body.clone(), reply.late.clone(), reply.result().map_or(0, Object::size));
        let mut answers = self.0.lock();
        answers.remove(operation);
        answers.queue.push_back(Answer { operation: operation.into(), body, late, size });
        answers.bytes += size;
        while answers.queue.len() > MOST_ANSWERS || answers.bytes > MOST_BYTES {
            answers.remove_at(0);
        }
    }

    /// Gives `reply` what the server said to `operation`, if that is still here.
    pub(super) fn restore(&self, operation: &str, reply: &mut Reply) {
        if let Some(answer) = self.0.lock().queue.iter().find(|answer| answer.operation == operation) {
            (reply.body, reply.late) = (answer.body.clone(), answer.late.clone());
        }
    }

    pub(super) fn forget(&self, operation: &str) {
        self.0.lock().remove(operation);
    }
}

impl Answers {
    fn remove(&mut self, operation: &str) {
        if let Some(place) = self.queue.iter().position(|answer| answer.operation == operation) {
            self.remove_at(place);
        }
    }

    fn remove_at(&mut self, place: usize) {
        self.bytes -= self.queue.remove(place).map_or(0, |answer| answer.size);
    }
}
