//! `DynamicMethod`. Its IL and the meaning of its tokens stay with a managed resolver until the first
//! compilation, because methods may name each other before either is complete. Each has a
//! lifetime of its own, whose keeper is the resolver; CoreLib releases it once that has died.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use cilica_jit_env::{LateBody, Referent, SyntheticBody, new_literal};
use cilica_metadata::{Blob, Clause, ClauseKind, Instructions, Operand, OperandKind};
use cilica_types::{Context, Field, InModule, Member, Method, Module, SignatureReader, Type};
use cilica_vm::{Ending, Handle, Mutator, OrThrow, RuntimeCall, Thrown, Value, runtime_calls};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "ModuleHandle_GetDynamicMethod" => declare,
    "RuntimeMethodHandle::GetResolver" => resolver_of,
    "RuntimeMethodHandle_Destroy" => |thread: &Mutator, method: Method| thread.runtime().release(method.lifetime()),
};

/// About what a small method takes, with its code.
const NATIVE_BYTES: usize = 6 * 1024;

/// The `IRuntimeMethodInfo` for a method.
pub(crate) fn method_info_stub(thread: &mut Mutator, method: Method) -> Result<Handle, Thrown> {
    let wrap = thread.runtime().core_method("System.RuntimeMethodInfoStub", "FromPtr", 1);
    thread.call_for_object(wrap, &[method.raw().into()])
}

fn reader(module: Module, bytes: &[u8]) -> SignatureReader<'_> {
    // SAFETY: these signatures come from `SignatureHelper`, which writes only real type handles.
    unsafe { SignatureReader::with_handles(module, Context::EMPTY, bytes) }
}

#[expect(clippy::too_many_arguments, reason = "CoreLib's signature")]
fn declare(
    thread: &mut Mutator,
    _module_object: usize,
    module: usize,
    name: *const c_char,
    signature: *const u8,
    signature_length: u32,
    resolver: Handle,
    result: Handle,
) -> Result<(), Thrown> {
    // SAFETY: CoreLib passes terminated UTF-8 and a pinned array of that length.
    let (name, signature) =
        unsafe { (CStr::from_ptr(name), std::slice::from_raw_parts(signature, signature_length as usize)) };
    // SAFETY: the second word of a `QCallModule` is the module's handle.
    let module = unsafe { Module::from_raw(module) };
    let signature = reader(module, signature).read_method().or_throw(thread)?;
    let lifetime = thread.new_collectible(resolver.obj(thread), Ending::OnRelease, NATIVE_BYTES);
    let method = LateBody::default().declare(lifetime, &name.to_string_lossy(), module, signature);
    let method = method.or_throw(thread)?;
    thread.inherit_trust(method);
    result.set(method_info_stub(thread, method)?);
    Ok(())
}

fn resolver_of(thread: &Mutator, method: Method) -> Handle {
    thread.root(LateBody::of(method).and_then(|_| thread.keeper(method.lifetime())))
}

/// Does nothing unless the method is a dynamic one whose body has not been read.
pub(crate) fn capture_body(thread: &mut Mutator, method: Method) -> Result<(), Thrown> {
    let Some(late) = LateBody::of(method).filter(|late| late.body.get().is_none()) else { return Ok(()) };
    let body = thread.scope(|thread| {
        let object = resolver_of(thread, method);
        Resolver { thread, object, module: method.module(), lifetime: method.lifetime() }.read_body()
    })?;
    late.body.get_or_init(|| Arc::new(body));
    Ok(())
}

struct Resolver<'a> {
    thread: &'a mut Mutator,
    object: Handle,
    module: Module,
    lifetime: cilica_types::Lifetime,
}

fn address<T>(place: &mut T) -> Value {
    Value::Word(std::ptr::from_mut(place).expose_provenance())
}

impl Resolver<'_> {
    fn call(&mut self, name: &str, arguments: &[Value]) -> Result<usize, Thrown> {
        let method =
            self.thread.runtime().core_method("System.Reflection.Emit.DynamicResolver", name, arguments.len() as u32);
        Ok(self.thread.call(method, &[&[self.object.into()], arguments].concat())?.word())
    }

    /// The elements of the array or string that a method returns; none for null.
    fn call_for<T>(
        &mut self,
        name: &str,
        arguments: &[Value],
        read: fn(cilica_vm::Obj<'_>) -> Vec<T>,
    ) -> Result<Vec<T>, Thrown> {
        let result = self.call(name, arguments)?;
        // SAFETY: the method has just returned this reference.
        Ok(unsafe { cilica_vm::Obj::from_address(self.thread, result) }.map_or(Vec::new(), read))
    }

    fn bytes(&mut self, name: &str, arguments: &[Value]) -> Result<Vec<u8>, Thrown> {
        self.call_for(name, arguments, |array| (0..array.length()).map(|index| array.element(index)).collect())
    }

    fn read_body(&mut self) -> Result<SyntheticBody, Thrown> {
        let (mut max_stack, mut zeroes_locals, mut clause_count) = (0u32, 0u32, 0u32);
        let il = self.bytes("GetCodeInfo", &[&mut max_stack, &mut zeroes_locals, &mut clause_count].map(address))?;
        let locals = match self.bytes("GetLocalsSignature", &[])?.as_slice() {
            [] => Vec::new(),
            signature => reader(self.module, signature).read_locals().or_throw(self.thread)?,
        };
        // The resolver holds what the tokens name, but not the types of the locals.
        locals.iter().for_each(|local: &cilica_types::Local| self.lifetime.need(local.ty.lifetime()));
        let clauses = self.read_clauses(clause_count)?;

        // Damaged IL ends this list early, and the importer then reports it.
        let operands = Instructions::new(&il).flatten().filter_map(|instruction| match instruction.operand {
            Operand::Token(token) => Some((token.0, instruction.opcode.operand_kind())),
            _ => None,
        });
        let caught = clauses.iter().filter_map(|clause| match clause.kind {
            ClauseKind::Catch(token) => Some((token.0, OperandKind::Type)),
            _ => None,
        });
        let mut tokens = std::collections::BTreeMap::new();
        for (token, kind) in operands.chain(caught) {
            if !tokens.contains_key(&token)
                && let Some(referent) = self.resolve(token, kind)?
            {
                tokens.insert(token, referent);
            }
        }
        Ok(SyntheticBody {
            il,
            max_stack,
            locals,
            zeroes_locals: zeroes_locals != 0,
            clauses,
            tokens,
            ..SyntheticBody::default()
        })
    }

    fn read_clauses(&mut self, count: u32) -> Result<Vec<Clause>, Thrown> {
        let mut clauses = Vec::new();
        let section = if count == 0 { Vec::new() } else { self.bytes("GetRawEHInfo", &[])? };
        if !section.is_empty() {
            Clause::read_section(&mut Blob::new(&section), &mut clauses)
                .in_module(self.module)
                .or_throw(self.thread)?;
            return Ok(clauses);
        }
        for index in 0..count {
            let mut words = [0u32; 6];
            self.call("GetEHInfo", &[index.into(), address(&mut words)])?;
            clauses.push(Clause::from_words(words).in_module(self.module).or_throw(self.thread)?);
        }
        Ok(clauses)
    }

    fn resolve(&mut self, token: u32, kind: OperandKind) -> Result<Option<Referent>, Thrown> {
        Ok(match kind {
            OperandKind::String => {
                let text = self.call_for("GetStringLiteral", &[token.into()], |string| string.chars().to_vec())?;
                Some(Referent::String(new_literal(&text, self.lifetime)))
            }
            OperandKind::Signature => {
                let bytes = self.bytes("ResolveSignature", &[token.into(), 0u32.into()])?;
                Some(Referent::Signature(reader(self.module, &bytes).read_method().or_throw(self.thread)?))
            }
            _ => self.resolve_member(token)?.map(Referent::Member),
        })
    }

    fn resolve_member(&mut self, token: u32) -> Result<Option<Member>, Thrown> {
        let (mut ty, mut method, mut field) = (0usize, 0usize, 0usize);
        self.call("ResolveToken", &[token.into(), address(&mut ty), address(&mut method), address(&mut field)])?;
        // SAFETY: each is zero, or the value of a runtime handle of that kind.
        Ok(unsafe {
            match (ty, method, field) {
                (0, 0, 0) => None,
                (_, 0, 0) => Some(Member::Type(Type::from_handle(ty))),
                (_, _, 0) => Some(Member::Method(Method::from_raw(method))),
                _ => Some(Member::Field(Field::from_raw(field))),
            }
        })
    }
}
