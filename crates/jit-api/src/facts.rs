//! What the importer asks. Facts follow from the assemblies and how they were bound; none depends
//! on what the process has done.

use crate::MethodId;
use crate::questions::questions;

questions! {
    pub trait Facts {
        fn method_name(&self, method: MethodId) -> String;
    }
}
