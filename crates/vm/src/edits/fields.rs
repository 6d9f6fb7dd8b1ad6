//! Instance fields that a loaded class has gained. Each has a weak table from objects to the holders of their values.

use cilica_abi::object::FIRST_FIELD;
use cilica_abi::thread::Trap;
use cilica_types::{Field, LoadError, Method, Type};

use crate::exceptions::{OrThrow, Thrown};
use crate::object::{Handle, Null};
use crate::runtime::Runtime;
use crate::statics::per_thread::holder_of;
use crate::threads::mutator::Mutator;
use crate::unloading::KeptObject;

/// A field's attachment.
struct Values {
    /// A `ConditionalWeakTable<object, object>`.
    table: KeptObject,
    find: Method,
    add: Method,
    holder: Type,
    offset: u32,
}

fn table_type(runtime: &Runtime) -> Result<Type, LoadError> {
    runtime
        .core_type("System.Runtime.CompilerServices.ConditionalWeakTable`2")
        .instantiate(&[runtime.types.object(); 2])
}

impl Mutator {
    /// Where an object's value of a field that [`Field::is_apart`] is: an object that holds it, and the offset there.
    pub fn field_apart(&mut self, object: Handle, field: Field) -> Result<(Handle, usize), Thrown> {
        if object.is_null() {
            return Err(self.throw_trap(Trap::NullReference));
        }
        let values = self.values_of(field)?;
        let (table, holder) = (values.table.root(self), self.root(Null));
        while !self.call(values.find, &[table.into(), object.into(), holder.slot().into()])?.bool() {
            let fresh = self.allocate(values.holder, usize::from(values.offset != FIRST_FIELD))?;
            self.call(values.add, &[table.into(), object.into(), fresh.into()])?;
        }
        Ok((holder, values.offset as usize))
    }

    fn values_of(&mut self, field: Field) -> Result<&'static Values, Thrown> {
        let runtime = self.runtime();
        if field.attachment().load(std::sync::atomic::Ordering::Acquire) != 0 {
            return Ok(runtime.attached(|| field.lifetime(), field.attachment(), || unreachable!("it is attached")));
        }
        let (holder, offset) = holder_of(field).or_throw(self)?;
        let ty = table_type(runtime).or_throw(self)?;
        let [make, find, add] = [(".ctor", 0), ("TryGetValue", 2), ("TryAdd", 2)].map(|it| ty.get_method(it.0, it.1));
        let (make, find, add) = (make.or_throw(self)?, find.or_throw(self)?, add.or_throw(self)?);
        let table = self.allocate(ty, 0)?;
        self.call(make, &[table.into()])?;
        let values = || Values { table: self.keep_for(field.lifetime(), table), find, add, holder, offset };
        Ok(runtime.attached(|| field.lifetime(), field.attachment(), values))
    }
}
