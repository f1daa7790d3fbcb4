//! The one gate that every write passes.

/// Open in a real run, closed in check mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    Closed,
}

/// Proof that the gate was open. Every function that writes, to a host or anywhere else, takes
/// one, so check mode cannot reach it.
#[derive(Clone, Copy, Debug)]
pub struct Permit(());

impl Gate {
    pub fn pass(self) -> Option<Permit> {
        (self == Gate::Open).then_some(Permit(()))
    }
}
