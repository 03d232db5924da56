//! A machine of the fleet, and what it offers.

use greenlit_core::ids::Labels;
use greenlit_core::record::Backend;
use greenlit_store::Profile;

use crate::link::Line;
use crate::support::Tell;
use crate::temporal::Temporal;

pub struct Offer {
    pub temporal: Temporal,
    pub labels: Labels,
    pub slots: u16,
    pub backend: Option<Backend>,
}

pub struct Machine {
    pub profile: Profile,
    pub line: Line,
    pub offer: Offer,
    pub tell: Tell,
}
