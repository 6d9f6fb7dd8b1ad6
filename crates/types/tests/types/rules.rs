//! What the stock runtime cannot be asked about: tables, shapes, sharing, races and bad input.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use cilica_abi::value::Scalar;
use cilica_metadata::{Operand, Table};
use cilica_types::{Context, LoadErrorKind, Token, Type, TypeSystem};

use crate::new_system;

fn get(system: &TypeSystem, name: &str, arguments: &[Type]) -> Type {
    let (namespace, name) = name.rsplit_once('.').unwrap();
    system.corelib_type(namespace, name).unwrap().instantiate(arguments).unwrap()
}

#[test]
fn method_tables_read_as_corelib_expects() {
    let system = new_system();
    let (int, string) = (system.int32(), system.string());
    let list = system.corelib_type("System.Collections.Generic", "List`1").unwrap();
    for (ty, flags, base_size) in [
        (system.object(), 0x200, 24),
        (int, 0x7_0000, 24),
        (get(system, "System.DayOfWeek", &[]), 0x6_0000, 24),
        (get(system, "System.Nullable`1", &[int]), 0x5_0010, 24),
        (get(system, "System.Span`1", &[int]), 0x4_1010, 32),
        (get(system, "System.WeakReference", &[]), 0x10_0000, 24),
        (get(system, "System.IDisposable", &[]), 0xC_0000, 0),
        (list, 0x2100_0230, 32),
        (list.instantiate(&[string]).unwrap(), 0x0100_0210, 32),
        (string, 0x8000_0002, 22),
        (string.vector().unwrap(), 0x810A_0008, 24),
        (int.array(2).unwrap(), 0x8008_0004, 40),
    ] {
        let table = ty.complete().unwrap();
        assert_eq!((table.flags.load(Relaxed), table.base_size.load(Relaxed)), (flags, base_size), "{ty}");
        assert_eq!(ty.handle(), std::ptr::from_ref(table).addr());
    }
    assert_eq!(get(system, "System.Action", &[]).complete().unwrap().reference_map.load(Relaxed), 0b10_0111);
}

#[test]
fn small_structs_travel_as_their_fields_and_others_as_chunks() {
    let system = new_system();
    let pieces = |ty: Type| ty.shape().unwrap().pieces.iter().map(|piece| piece.scalar).collect::<Vec<_>>();
    let pair = get(system, "System.ValueTuple`2", &[get(system, "System.Double", &[]), system.string()]);
    assert_eq!(pieces(pair), [Scalar::Ref, Scalar::F64]);
    assert_eq!(pieces(get(system, "System.Span`1", &[pair])), [Scalar::Byref, Scalar::I32]);
    assert_eq!(pieces(get(system, "System.Guid", &[])), [Scalar::I64, Scalar::I64]);
    assert_eq!(pieces(get(system, "System.Numerics.Matrix4x4", &[])), []);
}

#[test]
fn casts_follow_variance_and_the_array_rules() {
    let system = new_system();
    let (object, string, int) = (system.object(), system.string(), system.int32());
    let sequence = |element| get(system, "System.Collections.Generic.IEnumerable`1", &[element]);
    let action = |argument| get(system, "System.Action`1", &[argument]);
    let vector = |element: Type| element.vector().unwrap();
    let unsigned = get(system, "System.UInt32", &[]);
    for (from, to, expected) in [
        (sequence(string), sequence(object), true),
        (sequence(int), sequence(object), false),
        (sequence(int), object, true),
        (action(object), action(string), true),
        (action(string), action(object), false),
        (vector(string), sequence(object), true),
        (vector(int), vector(object), false),
        (vector(int), sequence(unsigned), true),
        (vector(get(system, "System.DayOfWeek", &[])), vector(unsigned), true),
        (int.array(2).unwrap(), sequence(int), false),
        (int, get(system, "System.ValueType", &[]), true),
        (int, unsigned, false),
    ] {
        assert_eq!(from.can_cast_to(to).unwrap(), expected, "{from} to {to}");
    }
    assert!(int.is_instance_of(get(system, "System.Nullable`1", &[int])).unwrap());
}

#[test]
fn instantiations_over_references_share_one_form() {
    let system = new_system();
    let add = |key, value| {
        let pair = get(system, "System.ValueTuple`2", &[system.int32(), value]);
        get(system, "System.Collections.Generic.Dictionary`2", &[key, pair]).get_method("Add", 2).unwrap()
    };
    let method = add(system.string(), system.object());
    let (form, originals) = (method.shared_form(), method.originals());
    assert_eq!(form, add(system.stand_in(0), system.stand_in(1)));
    assert_eq!(originals[..], [system.string(), system.object()]);
    assert_eq!(form.substitute_stand_ins(&originals), method);
    assert_eq!(add(system.object(), system.object()).shared_form(), form);
}

#[test]
fn every_token_in_method_bodies_resolves_the_same_on_racing_threads() {
    let system = new_system();
    let resolve_all = || {
        let mut members = Vec::new();
        for name in ["System.Private.CoreLib", "System.Collections.Immutable"] {
            let module = system.load_by_name(name).unwrap();
            for row in module.metadata().method_defs() {
                let method = module.resolve_method(row.token(), Context::EMPTY).unwrap();
                method.signature().unwrap();
                method.vtable_slot().unwrap();
                let Some(body) = method.body().unwrap() else { continue };
                module.resolve_locals(body.locals, method.context()).unwrap();
                for instruction in body.instructions() {
                    if let Operand::Token(token) = instruction.unwrap().operand
                        && token.kind() != Token::USER_STRING
                        && !token.is(Table::StandAloneSig)
                    {
                        members.push(module.resolve_member(token, method.context()).unwrap());
                    }
                }
            }
        }
        members
    };
    let (first, second) = thread::scope(|scope| {
        let other = scope.spawn(resolve_all);
        (resolve_all(), other.join().unwrap())
    });
    assert!(first.len() > 100_000 && first == second);
}

#[test]
fn a_damaged_assembly_is_an_error_and_never_a_panic() {
    let system = new_system();
    let original = system.load_by_name("System.Collections.NonGeneric").unwrap().image();
    let start = original.bytes().windows(4).position(|bytes| bytes == b"BSJB").unwrap();
    let (mut seed, mut failures) = (1_usize, 0);
    for _ in 0..200 {
        let mut bytes = original.bytes().to_vec();
        for _ in 0..40 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            bytes[start + (seed >> 33) % 16_000] = (seed >> 20) as u8;
        }
        let Ok(module) = system.new_context(system.permanent()).load_from_bytes(&bytes) else { continue };
        for table in [Table::TypeDef, Table::TypeSpec, Table::MethodDef, Table::MemberRef, Table::Field] {
            for token in (1..=module.metadata().row_count(table)).map(|row| Token::new(table, row)) {
                let outcome = module.resolve_member(token, Context::EMPTY).and_then(|member| match member {
                    cilica_types::Member::Type(ty) => ty.complete().map(drop),
                    cilica_types::Member::Field(field) => field.field_type().map(drop),
                    cilica_types::Member::Method(it) => it.body().and(it.owner().find_implementation(it)).map(drop),
                });
                failures += usize::from(outcome.is_err());
            }
        }
    }
    assert!(failures > 0);
    let truncated = system.new_context(system.permanent()).load_from_bytes(&original.bytes()[..start]).unwrap_err();
    assert_eq!(truncated.kind(), LoadErrorKind::BadImageFormat);
    assert!(truncated.message().contains("truncated"));
}

#[test]
fn only_corelib_is_accepted_as_corelib() {
    let other = new_system().load_by_name("System.Linq").unwrap();
    let error = TypeSystem::new(other.path().unwrap(), Vec::new()).err().unwrap();
    assert!(error.message().contains("System.Linq.dll") && error.message().contains(".NET 10"));
    assert_eq!(new_system().load_by_name("Absent").unwrap_err().kind(), LoadErrorKind::FileNotFound);
}
