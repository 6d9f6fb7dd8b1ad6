//! A random signature, with its caller on one side and its callee on the other.

use super::Sources;
use super::kind::{Kind, Site, charset};

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Import,
    /// `Marshal.GetDelegateForFunctionPointer`.
    Delegate,
    /// `calli`.
    Pointer,
    Callback,
    /// `UnmanagedCallersOnly`.
    Entry,
}

impl Route {
    fn is_incoming(self) -> bool {
        matches!(self, Self::Callback | Self::Entry)
    }

    fn has_attributes(self) -> bool {
        !matches!(self, Self::Pointer | Self::Entry)
    }
}

struct Parameter {
    name: String,
    kind: Kind,
    /// `ref `, `out `, or empty.
    modifier: &'static str,
    /// `[In] ` and so on, or empty.
    direction: &'static str,
}

impl Parameter {
    fn is_byref(&self) -> bool {
        !self.modifier.is_empty()
    }

    fn is_readable(&self) -> bool {
        self.modifier != "out " && self.direction != "[Out] "
    }

    /// The callee writes even what should not come back, to show whether it was pinned or copied.
    fn is_writable(&self) -> bool {
        let comes_back = self.direction.contains("Out") || (self.is_byref() && self.direction.is_empty());
        let is_safe = if self.is_byref() { self.kind.refill.is_empty() } else { !self.kind.refill.is_empty() };
        comes_back || (is_safe && !self.kind.owns_memory)
    }
}

struct Function {
    name: String,
    route: Route,
    is_wide: bool,
    parameters: Vec<Parameter>,
    result: Option<Kind>,
}

impl Sources {
    /// Writes a C# class whose `Test` makes the call, and returns its name.
    pub fn function(&mut self) -> String {
        use Route::*;
        let route = self.pick(&[Import, Import, Import, Delegate, Pointer, Callback, Callback, Entry]);
        let only_blittable = route == Entry || self.one_in(4);
        let site = Site { is_wide: route.has_attributes() && self.random.bool(), only_blittable, depth: 2 };
        let has_count = !only_blittable && self.one_in(3);
        let most = self.pick(&[3, 6, 16]);
        let mut parameters = Vec::new();
        for index in 0..self.random.usize(..=most) {
            let name = format!("p{index}");
            parameters.push(if has_count && index == 0 {
                let (managed, native) = self.pick(&[("byte", "u8"), ("int", "i32"), ("long", "i64")]);
                Parameter {
                    name,
                    kind: Kind::new(managed, "", &format!("two_{native}"), "2"),
                    modifier: "",
                    direction: "",
                }
            } else {
                self.parameter(name, route, site, has_count)
            });
        }
        let result = (!self.one_in(6)).then(|| self.expressible(route, |sources| sources.value(site)));
        let function = Function { name: self.new_name("Function"), route, is_wide: site.is_wide, parameters, result };
        self.native += &if route.is_incoming() { function.native_caller() } else { function.native_callee() };
        self.managed += &function.managed_class();
        function.name
    }

    fn expressible(&mut self, route: Route, mut choose: impl FnMut(&mut Self) -> Kind) -> Kind {
        loop {
            let kind = choose(self);
            if route.has_attributes() || kind.marshal_as.is_empty() {
                return kind;
            }
        }
    }

    fn parameter(&mut self, name: String, route: Route, site: Site, has_count: bool) -> Parameter {
        let is_buffer = !site.only_blittable && self.one_in(4);
        let kind = self.expressible(route, |it| if is_buffer { it.buffer(site, has_count) } else { it.value(site) });
        let modifier = if route == Route::Entry { "" } else { self.pick(&["", "", "", "", "", "", "ref ", "out "]) };
        let direction = match modifier {
            _ if !route.has_attributes() => "",
            "" if is_buffer => self.pick(&["", "[In] ", "[Out] ", "[In, Out] "]),
            "ref " => self.pick(&["", "", "[In] "]),
            _ => "",
        };
        // A function pointer's `out` is only a `ref` to the runtime.
        let modifier = if route == Route::Pointer && modifier == "out " { "ref " } else { modifier };
        Parameter { name, kind, modifier, direction }
    }
}

impl Function {
    fn each(&self, separator: &str, text: impl Fn(&Parameter) -> String) -> String {
        self.parameters.iter().map(text).collect::<Vec<_>>().join(separator)
    }

    fn native_signature(&self, name: &str) -> String {
        let list =
            self.each(", ", |it| format!("{} {}{}", it.kind.native, if it.is_byref() { "*" } else { "" }, it.name));
        let result = self.result.as_ref().map_or("void", |kind| &kind.native);
        format!("{result} {name}({})", if list.is_empty() { "void" } else { &list })
    }

    fn native_callee(&self) -> String {
        let body = self.each("", |it| {
            let (native, address) = (&it.kind.native, format!("{}{}", if it.is_byref() { "" } else { "&" }, it.name));
            let write = if it.is_byref() { "make" } else { "fill" };
            let steps = [(it.is_readable(), "show"), (it.is_writable(), write)];
            steps.iter().filter(|step| step.0).map(|step| format!("  {}_{native}({address});\n", step.1)).collect()
        });
        let result =
            self.result.iter().map(|kind| format!("  {0} result; make_{0}(&result); return result;\n", kind.native));
        format!("{} {{\n{body}{}}}\n", self.native_signature(&self.name), result.collect::<String>())
    }

    fn native_caller(&self) -> String {
        let before = self.each("", |it| format!("  {0} {1}; make_{0}(&{1});\n", it.kind.native, it.name));
        let call =
            format!("callee({})", self.each(", ", |it| format!("{}{}", if it.is_byref() { "&" } else { "" }, it.name)));
        let call = match &self.result {
            Some(kind) => format!("{0} result = {call}; show_{0}(&result)", kind.native),
            None => call,
        };
        let after = self.each("", |it| format!("  show_{}(&{});\n", it.kind.native, it.name));
        format!("void {}({}) {{\n{before}  {call};\n{after}}}\n", self.name, self.native_signature("(*callee)"))
    }

    fn managed_class(&self) -> String {
        let (name, charset) = (&self.name, charset(self.is_wide));
        let result = self.result.as_ref().map_or("void", |kind| &kind.managed);
        let returns = self.result.as_ref().map_or_else(String::new, |kind| kind.attribute("return: "));
        let list = self.each(", ", |it| {
            format!("{}{}{}{} {}", it.direction, it.kind.attribute(""), it.modifier, it.kind.managed, it.name)
        });
        let import = format!("[DllImport(\"generated\", EntryPoint = \"{name}\", CharSet = CharSet.{charset})]");
        let delegate = format!(
            "[UnmanagedFunctionPointer(CallingConvention.Cdecl, CharSet = CharSet.{charset})]\n  \
             {returns}delegate {result} Signature({list});"
        );
        let pointer = format!(
            "delegate* unmanaged<{}{result}>",
            self.each("", |it| format!("{}{}, ", it.modifier, it.kind.managed))
        );
        let callee = format!("static {result} Callee({list}) {{\n{}  }}", self.managed_callee());
        let (declarations, test) = match self.route {
            Route::Import => {
                (format!("{import}\n  {returns}static extern {result} Callee({list});"), self.managed_caller("Callee"))
            }
            Route::Delegate => (
                delegate,
                self.managed_caller(&format!("Marshal.GetDelegateForFunctionPointer<Signature>(Export(\"{name}\"))")),
            ),
            Route::Pointer => (String::new(), self.managed_caller(&format!("(({pointer})Export(\"{name}\"))"))),
            Route::Callback => (
                format!("{delegate}\n  {import} static extern void Caller(Signature callee);\n  {callee}"),
                "    Caller(Callee);\n".to_owned(),
            ),
            Route::Entry => (
                format!("{import} static extern void Caller({pointer} callee);\n  [UnmanagedCallersOnly] {callee}"),
                "    Caller(&Callee);\n".to_owned(),
            ),
        };
        format!("static unsafe class {name} {{\n  {declarations}\n  public static void Test() {{\n{test}  }}\n}}\n")
    }

    fn managed_caller(&self, callee: &str) -> String {
        let before = self.each("", |it| format!("    {} {} = {};\n", it.kind.managed, it.name, it.kind.make));
        let call = format!("{callee}({})", self.each(", ", |it| format!("{}{}", it.modifier, it.name)));
        let call = if self.result.is_some() { format!("Show({call})") } else { call };
        format!("{before}    {call};\n{}", self.each("", |it| format!("    Show({});\n", it.name)))
    }

    fn managed_callee(&self) -> String {
        let body = self.each("", |it| {
            let show = if it.is_readable() { format!("    Show({});\n", it.name) } else { String::new() };
            match (it.is_writable(), it.is_byref()) {
                (false, _) => show,
                (true, true) => format!("{show}    {} = {};\n", it.name, it.kind.make),
                (true, false) => format!("{show}    {}\n", it.kind.refill.replace("VALUE", &it.name)),
            }
        });
        body + &self.result.iter().map(|kind| format!("    return {};\n", kind.make)).collect::<String>()
    }
}
