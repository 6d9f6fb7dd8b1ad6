//! Random types, each in its managed and its native form.
//!
//! A kind named `K` in C comes with `make_K(K *)`, which stores a random value, and `show_K(K *)`. One that points at
//! memory which the callee may rewrite also has `fill_K(K *)`.

use super::Sources;

const NUMBERS: [(&str, &str); 14] = [
    ("sbyte", "i8"),
    ("byte", "u8"),
    ("short", "i16"),
    ("ushort", "u16"),
    ("int", "i32"),
    ("uint", "u32"),
    ("long", "i64"),
    ("ulong", "u64"),
    ("nint", "i64"),
    ("Colour", "i16"),
    ("float", "f32"),
    ("float", "f32"),
    ("double", "f64"),
    ("double", "f64"),
];

#[derive(Clone, Default)]
pub struct Kind {
    pub managed: String,
    /// What follows `UnmanagedType.` in its `MarshalAs`, if it has one.
    pub marshal_as: String,
    pub native: String,
    /// A C# expression for a random value.
    pub make: String,
    /// A C# statement that rewrites what `VALUE` refers to; empty if that cannot be done.
    pub refill: String,
    /// Its native form may point at memory of its own.
    pub owns_memory: bool,
}

#[derive(Clone, Copy)]
pub struct Site {
    /// `CharSet.Unicode`.
    pub is_wide: bool,
    pub only_blittable: bool,
    /// How many more structs may nest.
    pub depth: u32,
}

impl Kind {
    pub fn new(managed: &str, marshal_as: &str, native: &str, make: &str) -> Self {
        let [managed, marshal_as, native, make] = [managed, marshal_as, native, make].map(str::to_owned);
        Self { managed, marshal_as, native, make, ..Self::default() }
    }

    fn owning(self) -> Self {
        Self { owns_memory: true, ..self }
    }

    /// `target` is `return: `, or empty.
    pub fn attribute(&self, target: &str) -> String {
        if self.marshal_as.is_empty() {
            String::new()
        } else {
            format!("[{target}MarshalAs(UnmanagedType.{})] ", self.marshal_as)
        }
    }

    fn as_subtype(&self) -> String {
        if self.marshal_as.is_empty() {
            String::new()
        } else {
            format!(", ArraySubType = UnmanagedType.{}", self.marshal_as)
        }
    }
}

impl Sources {
    fn number(&mut self) -> Kind {
        let (managed, native) = self.pick(&NUMBERS);
        Kind::new(
            managed,
            "",
            native,
            &format!("({managed}){}", if native.starts_with('f') { "Real()" } else { "Next()" }),
        )
    }

    /// One that can be an array's element.
    pub fn element(&mut self, site: Site) -> Kind {
        let by_charset = |narrow, wide| if site.is_wide { wide } else { narrow };
        match self.random.u32(..if site.only_blittable { 11 } else { 19 }) {
            0..=3 if site.depth > 0 => self.structure(site, false),
            10 if self.one_in(3) => Kind::new("Guid", "", "guid", "NewGuid()"),
            0..=10 => self.number(),
            11 | 12 => {
                let (marshal_as, native) = self.pick(&[("", "i32"), ("Bool", "i32"), ("U1", "u8"), ("I1", "u8")]);
                Kind::new("bool", marshal_as, &format!("flag_{native}"), "Next() % 2 == 0")
            }
            13 | 14 => {
                let (marshal_as, native) =
                    self.pick(&[("", by_charset("letter", "u16")), ("U1", "letter"), ("U2", "u16")]);
                Kind::new("char", marshal_as, native, if native == "u16" { "(char)Next()" } else { "Letter()" })
            }
            15 => Kind::new("decimal", "", "decimal", "NewDecimal()"),
            16 => Kind::new("DateTime", "", "date", "NewDate()"),
            _ => self.text(&[("", by_charset("utf8", "utf16")), ("LPStr", "utf8"), ("LPWStr", "utf16")]),
        }
    }

    fn text(&mut self, forms: &[(&str, &str)]) -> Kind {
        let (marshal_as, native) = self.pick(forms);
        Kind::new("string", marshal_as, native, "NewText()").owning()
    }

    /// One that can be a field, a parameter or a result.
    pub fn value(&mut self, site: Site) -> Kind {
        match self.random.u32(..16) {
            0 if !site.only_blittable => Kind::new("Step", "", "step", "NewStep()"),
            // Stock .NET on Linux corrupts arrays of BSTRs, so they are no element.
            1 if !site.only_blittable => {
                self.text(&[("LPUTF8Str", "utf8"), ("LPTStr", "utf16"), ("BStr", "bstr"), ("TBStr", "bstr")])
            }
            _ => self.element(site),
        }
    }

    fn field(&mut self, site: Site) -> Kind {
        let count = self.random.usize(1..=4);
        match self.random.u32(..24) {
            0 => self.inline_array(site, count),
            _ if site.only_blittable => self.value(site),
            1 | 2 => {
                let (unit, length) = if site.is_wide { ("u16", count + 1) } else { ("letter", 2 * count) };
                let native = self.native_run(unit, length);
                Kind::new("string", &format!("ByValTStr, SizeConst = {length}"), &native, "NewWord()")
            }
            3 | 4 => {
                let element = self.element(site);
                let marshal_as = format!("ByValArray, SizeConst = {count}{}", element.as_subtype());
                Kind { marshal_as, native: self.native_run(&element.native, count), ..managed_array(&element, count) }
            }
            5 if site.depth > 0 => self.structure(site, true),
            6 => Kind::new("decimal", "Currency", "i64", "(decimal)(int)Next() / 100"),
            _ => self.value(site),
        }
    }

    /// Declares a C struct of `count` elements.
    fn native_run(&mut self, element: &str, count: usize) -> String {
        let name = self.new_name("Run");
        self.native += &format!("RUN({name}, {element}, {count})\n");
        name
    }

    fn inline_array(&mut self, site: Site, count: usize) -> Kind {
        let element = self.element(Site { depth: site.depth.saturating_sub(1), only_blittable: true, ..site });
        let name = self.native_run(&element.native, count);
        let Kind { managed, make, .. } = &element;
        self.managed += &format!(
            "[InlineArray({count})] struct {name} {{ {managed} first;\n  \
             public static {name} Make() {{ {name} run = default; foreach (ref var it in run) it = {make}; return run; }}\n  \
             public override string ToString() => Text(((ReadOnlySpan<{managed}>)this).ToArray()); }}\n"
        );
        Kind::new(&name, "", &name, &format!("{name}.Make()"))
    }

    /// For a class, its fields in line.
    pub fn structure(&mut self, outer: Site, is_class: bool) -> Kind {
        let is_union = self.one_in(8);
        let only_blittable = outer.only_blittable || is_union || self.one_in(2);
        // Copying a struct may or may not copy its padding, which in a union another field would show.
        let depth = if is_union { 0 } else { outer.depth - 1 };
        let site = Site { is_wide: self.random.bool(), only_blittable, depth };
        let count = self.pick(&[1, 1, 2, 2, 2, 3, 3, 4, 6]);
        let fields: Vec<Kind> = (0..count).map(|_| self.field(site)).collect();
        let (name, pack) = (self.new_name("Record"), self.pick(&[0, 0, 0, 0, 0, 1, 2, 4]));
        let each = |text: &dyn Fn(usize, &Kind) -> String| -> String {
            fields.iter().enumerate().map(|(index, field)| text(index, field)).collect()
        };

        let (layout, offset, keyword) =
            if is_union { ("Explicit", "[FieldOffset(0)] ", "union") } else { ("Sequential", "", "struct") };
        let form = if is_class { self.pick(&["class", "sealed class"]) } else { "struct" };
        self.managed += &format!(
            "[StructLayout(LayoutKind.{layout}, Pack = {pack}, CharSet = CharSet.{})] {form} {name} {{\n{}  \
             public {name} Fill() {{ {}return this; }}\n  public override string ToString() => \"{{\"{} + \" }}\"; }}\n",
            charset(site.is_wide),
            each(&|index, field| format!("  {offset}{}{} f{index};\n", field.attribute(""), field.managed)),
            each(&|index, field| format!("f{index} = {}; ", field.make)),
            each(&|index, _| format!(" + \" \" + Text(f{index})")),
        );
        self.native += &format!(
            "#pragma pack({})\ntypedef {keyword} {{ {}}} {name};\n#pragma pack()\n\
             static void make_{name}({name} *it) {{ {}}}\nstatic void show_{name}({name} *it) {{ {}}}\n",
            if pack == 0 { String::new() } else { pack.to_string() },
            each(&|index, field| format!("{} f{index}; ", field.native)),
            each(&|index, field| format!("make_{}(&it->f{index}); ", field.native)),
            each(&|index, field| format!("show_{}(&it->f{index}); ", field.native)),
        );
        let owns_memory = fields.iter().any(|field| field.owns_memory);
        Kind { owns_memory, ..Kind::new(&name, "", &name, &format!("new {name}().Fill()")) }
    }

    /// An array, a class or a `StringBuilder`. `has_count`: the first parameter is an integer that is two.
    pub fn buffer(&mut self, site: Site, has_count: bool) -> Kind {
        let (target, kind) = match self.random.u32(..6) {
            0 => {
                let default = ("", if site.is_wide { "utf16" } else { "utf8" });
                let (marshal_as, native) = self.pick(&[default, ("LPWStr", "utf16"), ("LPUTF8Str", "utf8")]);
                let kind = Kind::new("StringBuilder", marshal_as, native, "new StringBuilder(NewText(), 40)");
                return Kind { refill: "VALUE?.Clear().Append(NewText());".to_owned(), ..kind };
            }
            1 | 2 => {
                let class = self.structure(site, true);
                (class.native.clone(), Kind { refill: "VALUE?.Fill();".to_owned(), ..class })
            }
            _ => {
                let (element, count) = (self.element(site), self.random.usize(2..=5));
                let size = if has_count {
                    format!("SizeParamIndex = 0, SizeConst = {}", count - 2)
                } else {
                    format!("SizeConst = {count}")
                };
                let refill = format!("for (int i = 0; i < VALUE?.Length; i++) VALUE[i] = {};", element.make);
                let marshal_as = format!("LPArray, {size}{}", element.as_subtype());
                (self.native_run(&element.native, count), Kind { marshal_as, refill, ..managed_array(&element, count) })
            }
        };
        let native = self.new_name("Pointer");
        // Stock .NET throws when native code leaves null in a byref to a class.
        let may_be_null = u8::from(kind.managed.ends_with("[]"));
        self.native += &format!("POINTER({native}, {target}, {may_be_null})\n");
        Kind { native, make: format!("Next() % 8 == 0 ? null : {}", kind.make), ..kind }
    }
}

fn managed_array(element: &Kind, count: usize) -> Kind {
    let make = format!("NewArray<{}>({count}, () => {})", element.managed, element.make);
    Kind { managed: format!("{}[]", element.managed), make, owns_memory: element.owns_memory, ..Kind::default() }
}

pub fn charset(is_wide: bool) -> &'static str {
    if is_wide { "Unicode" } else { "Ansi" }
}
