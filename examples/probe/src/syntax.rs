//! Probe's grammar. Each `at` is a byte offset in the source.

pub struct Script {
    pub inputs: Vec<Parameter>,
    pub body: Vec<Statement>,
}

pub struct Parameter {
    pub at: usize,
    pub name: String,
    pub default: Given,
}

pub enum Given {
    Number(f32),
    Png(String),
}

pub struct Statement {
    pub at: usize,
    pub action: Action,
}

pub enum Action {
    Declare {
        name: String,
        mutable: bool,
        value: Term,
    },
    Assign(String, Term),
    If(Term, Vec<Statement>, Vec<Statement>),
    Update(Vec<Statement>),
    Stabilize,
    Die,
    /// A strand is born at this position.
    New(Term),
    ForNeighbours(String, Vec<Statement>),
    /// The coefficients of a polynomial in `|x|` for each of `0..1`, `1..2` and so on.
    Kernel(String, Vec<Vec<f64>>),
    Strand(Strand),
    System(System),
    Draw(Term),
}

pub struct Strand {
    pub name: String,
    pub position: String,
    pub is_collection: bool,
    pub counts: Vec<Term>,
    pub body: Vec<Statement>,
    pub output: Term,
}

pub struct System {
    pub name: String,
    pub position: String,
    pub counts: Vec<Term>,
    /// How far a strand sees.
    pub radius: Term,
    /// Its `var`s and its position are a strand's state.
    pub birth: Vec<Statement>,
    pub update: Vec<Statement>,
    pub global: Vec<Statement>,
}

pub struct Term {
    pub at: usize,
    pub form: Form,
}

pub enum Form {
    Number(f32),
    Name(String),
    Vector(Vec<Term>),
    /// Components of a vector, a row of a matrix, or the state of strands.
    Member(Box<Term>, String),
    /// An operator, a built-in function, or a probe of the field of that name.
    Apply(String, Vec<Term>),
    /// A field's gradient (order 1) or Hessian (order 2) at a point.
    Derivative {
        order: usize,
        field: String,
        point: Box<Term>,
    },
}

fn apply(at: usize, function: &str, args: impl Into<Vec<Term>>) -> Term {
    Term { at, form: Form::Apply(function.into(), args.into()) }
}

peg::parser! {
    pub grammar parse() for str {
        rule _ = quiet!{ ([' ' | '\t' | '\r' | '\n'] / "//" [^ '\n']*)* }
        rule at() -> usize = position!()
        rule letter() = [c if c.is_alphanumeric() || c == '_']
        rule word(wanted: &'static str) = quiet!{ found:name() {? (found == wanted).then_some(()).ok_or("") } }
            / expected!(wanted)
        rule name() -> String = quiet!{ !['0'..='9'] text:$(letter()+) _ { text.into() } } / expected!("a name")
        rule number() -> f32
            = quiet!{ text:$("-"? ['0'..='9']+ ("." ['0'..='9']+)?) _ {? text.parse().or(Err("")) } }
            / expected!("a number")
        rule terms() -> Vec<Term> = term() ++ ("," _)
        rule sign<T>(symbol: rule<T>) -> (usize, &'input str) = at:at() text:$(quiet!{ symbol() }) _ { (at, text) }

        rule term() -> Term = precedence! {
            a:(@) op:sign(<"||">) b:@ { apply(op.0, op.1, [a, b]) }
            --
            a:(@) op:sign(<"&&">) b:@ { apply(op.0, op.1, [a, b]) }
            --
            a:(@) op:sign(<"<=" / ">=" / "<" / ">">) b:@ { apply(op.0, op.1, [a, b]) }
            --
            a:(@) op:sign(<"+" / "-">) b:@ { apply(op.0, op.1, [a, b]) }
            --
            a:(@) op:sign(<"*" / "/">) b:@ { apply(op.0, op.1, [a, b]) }
            --
            op:sign(<"-" / "!">) a:(@) { apply(op.0, op.1, [a]) }
            --
            a:(@) dot:sign(<".">) name:name() { Term { at: dot.0, form: Form::Member(a.into(), name) } }
            "(" _ inner:term() ")" _ { inner }
            at:at() form:form() { Term { at, form } }
        }

        rule order() -> usize = ("∇∇" / word("hess")) { 2 } / ("∇" / word("grad")) { 1 }
        rule form() -> Form
            = value:number() { Form::Number(value) }
            / "[" _ parts:terms() "]" _ { Form::Vector(parts) }
            / order:order() field:name() "(" _ point:term() ")" _ { Form::Derivative { order, field, point: point.into() } }
            / function:name() "(" _ args:terms() ")" _ { Form::Apply(function, args) }
            / name:name() { Form::Name(name) }

        rule block() -> Vec<Statement> = "{" _ body:statement()* "}" _ { body }
        rule statement() -> Statement = at:at() action:(compound() / action:simple() ";" _ { action }) {
            Statement { at, action }
        }

        rule fraction() -> f64 = above:number() below:("/" _ below:number() { below })? {
            f64::from(above) / f64::from(below.unwrap_or(1.0))
        }
        rule list<T>(item: rule<T>) -> Vec<T> = "[" _ items:item() ++ ("," _) "]" _ { items }

        rule simple() -> Action
            = mutable:(word("let") { false } / word("var") { true }) name:name() "=" _ value:term() {
                Action::Declare { name, mutable, value }
            }
            / word("stabilize") { Action::Stabilize }
            / word("die") { Action::Die }
            / word("new") word("at") position:term() { Action::New(position) }
            / word("kernel") name:name() "=" _ pieces:list(<list(<fraction()>)>) { Action::Kernel(name, pieces) }
            / word("draw") picture:term() { Action::Draw(picture) }
            / at:at() name:name() op:$(quiet!{ ['+' | '-' | '*' | '/'] })? "=" _ value:term() {
                let old = Term { at, form: Form::Name(name.clone()) };
                Action::Assign(name, if let Some(op) = op { apply(at, op, [old, value]) } else { value })
            }

        rule compound() -> Action
            = word("if") test:term() then:block() otherwise:(word("else") body:block() { body })? {
                Action::If(test, then, otherwise.unwrap_or_default())
            }
            / word("update") body:block() { Action::Update(body) }
            / word("for") other:name() word("in") word("neighbours") body:block() { Action::ForNeighbours(other, body) }
            / word("system") name:name() word("at") position:name() word("in") word("collection") "(" _ counts:terms() ")" _
              word("within") radius:term() "{" _ birth:(!word("update") declaration:statement() { declaration })*
              word("update") update:block() global:(word("global") body:block() { body })? "}" _ {
                Action::System(System { name, position, counts, radius, birth, update, global: global.unwrap_or_default() })
            }
            / word("strand") name:name() word("at") position:name() word("in")
              is_collection:(word("grid") { false } / word("collection") { true }) "(" _ counts:terms() ")" _
              "{" _ body:statement()* word("output") output:term() ";" _ "}" _ {
                Action::Strand(Strand { name, position, is_collection, counts, body, output })
            }

        rule given() -> Given = value:number() { Given::Number(value) }
            / "\"" path:$([^ '"' | '\n']*) "\"" _ { Given::Png(path.into()) }
        rule input() -> Parameter = word("input") at:at() name:name() "=" _ default:given() ";" _ {
            Parameter { at, name, default }
        }
        pub rule script() -> Script = _ inputs:input()* body:statement()* { Script { inputs, body } }
    }
}
