//! Answers that a repeat may yet ask for. They stay in memory: a result can quote its arguments, and
//! those never go to disk.

use std::collections::VecDeque;

use parking_lot::Mutex;
use surecall_health_core::{Body, Late, Object, Reply};

const MOST_ANSWERS: usize = 256;
const MOST_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Kept(Mutex<VecDeque<Answer>>);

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
        let size = reply.result().map_or(0, Object::size);
        let mut answers = self.0.lock();
        answers.retain(|answer| answer.operation != operation);
        answers.push_back(Answer {
            operation: operation.into(),
            body: reply.body.clone(),
            late: reply.late.clone(),
            size,
        });
        while answers.len() > MOST_ANSWERS
            || answers.iter().map(|answer| answer.size).sum::<usize>() > MOST_BYTES
        {
            answers.pop_front();
        }
    }

    /// Gives `reply` what the server said to `operation`, if that is still here.
    pub(super) fn restore(&self, operation: &str, reply: &mut Reply) {
        if let Some(answer) = self.0.lock().iter().find(|answer| answer.operation == operation) {
            (reply.body, reply.late) = (answer.body.clone(), answer.late.clone());
        }
    }

    pub(super) fn forget(&self, operation: &str) {
        self.0.lock().retain(|answer| answer.operation != operation);
    }
}
