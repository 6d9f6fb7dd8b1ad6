//! Answers the importer's questions from the type system, and writes the IL of the methods that
//! have none of their own: P/Invokes, accessors and thunks.

mod arm;
mod calls;
mod describe;
mod env;
mod environment;
mod exact;
mod ids;
mod intrinsics;
mod relations;
mod stubs;
mod trivial;
mod vectors;
mod x86;

pub use describe::has_stop_points;
pub use env::Env;
pub use environment::{Environment, Implementation, ThunkOrigin, implementation, thunk_origin};
pub use exact::type_traits;
pub use ids::{Literal, field_id, field_of, literal, method_id, method_of, new_literal, type_id, type_of};
pub use stubs::marshal::{CustomMarshaler, MarshalError, MarshalStub, NativeLayout, check_native_import};
pub use stubs::{LateBody, NativeParts, Referent, SyntheticBody, invoke_method};
