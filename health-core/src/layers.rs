//! The five layers at which a call can fail.

use serde::{Deserialize, Serialize};

use crate::names::names;

names! {
    /// A stage that a call must pass, in order.
    Layer {
        /// The request reached the server, and something came back.
        Transport = "transport",
        /// Both sides understood each other.
        Protocol = "protocol",
        /// The caller was allowed to make the call.
        Authorization = "authorization",
        /// The tool ran and reported success.
        Execution = "execution",
        /// What the tool promised is there at the destination.
        Outcome = "outcome",
    }
}

names! {
    /// What is known of one layer.
    LayerState {
        /// There is evidence that it held.
        Passed = "passed",
        /// It is the first that did not hold.
        Failed = "failed",
        /// There is no evidence either way.
        Unobserved = "unobserved",
    }
}

/// The state of all five layers. At most one has failed, and all after it are unobserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layers {
    transport: LayerState,
    protocol: LayerState,
    authorization: LayerState,
    execution: LayerState,
    outcome: LayerState,
}

impl Layers {
    /// The layers up to `seen` have passed, unless `failed` comes first.
    pub(crate) fn new(seen: Option<Layer>, failed: Option<Layer>) -> Self {
        let state = |layer| match failed {
            Some(failed) if layer == failed => LayerState::Failed,
            Some(failed) if layer > failed => LayerState::Unobserved,
            _ if Some(layer) <= seen => LayerState::Passed,
            _ => LayerState::Unobserved,
        };
        Self {
            transport: state(Layer::Transport),
            protocol: state(Layer::Protocol),
            authorization: state(Layer::Authorization),
            execution: state(Layer::Execution),
            outcome: state(Layer::Outcome),
        }
    }

    /// The outcome was seen. A failure on the way there no longer stands, but has not passed either.
    pub(crate) fn with_outcome_seen(self) -> Self {
        Self { outcome: LayerState::Passed, ..Self::new(self.last_passed(), None) }
    }

    pub(crate) fn last_passed(self) -> Option<Layer> {
        self.iter().take_while(|(_, state)| *state == LayerState::Passed).last().map(|(layer, _)| layer)
    }

    /// The state of one layer.
    pub fn get(self, layer: Layer) -> LayerState {
        match layer {
            Layer::Transport => self.transport,
            Layer::Protocol => self.protocol,
            Layer::Authorization => self.authorization,
            Layer::Execution => self.execution,
            Layer::Outcome => self.outcome,
        }
    }

    /// Each layer with its state, in order.
    pub fn iter(self) -> impl Iterator<Item = (Layer, LayerState)> {
        Layer::ALL.iter().map(move |&layer| (layer, self.get(layer)))
    }
}
