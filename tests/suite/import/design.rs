//! A job as DataStage's Designer has it, from which `dsx` and `isx` write exports.
//!
//! An option is `name=value`. After `@` it is in the MetaBag, after `.` it is a key of the record, after `>` it belongs
//! to the option before it, and with a path such as `Usage/TableName` it is in a connector's XML.
//!
//! A column is `name Type(precision,scale) [null] [key] [{format}]`, and then perhaps ` = derivation`, ` == key` or
//! ` := initial value`.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Parallel,
    Sequence,
    Server,
    Container,
    ParameterSet,
    Table,
}

#[derive(Clone)]
pub struct Design {
    pub name: String,
    pub kind: Kind,
    pub options: Options,
    /// Each with its name, type and default.
    pub parameters: Vec<[String; 3]>,
    pub stages: Vec<Stage>,
    pub links: Vec<Link>,
    /// Of a table definition.
    pub columns: Vec<Column>,
}

#[derive(Clone, Default)]
pub struct Stage {
    pub name: String,
    pub kind: String,
    pub options: Options,
    pub variables: Vec<Column>,
    pub repeat: Option<(String, Vec<Column>)>,
}

#[derive(Clone, Default)]
pub struct Link {
    pub name: String,
    /// The names of the stages at its start and its end. An empty one is the edge of a container.
    pub stages: [String; 2],
    pub options: [Options; 2],
    pub columns: Vec<Column>,
}

#[derive(Clone, Default)]
pub struct Column {
    pub name: String,
    pub kind: String,
    pub precision: String,
    pub scale: String,
    pub nullable: bool,
    pub is_key: bool,
    pub format: String,
    pub derivation: String,
    pub key_expression: String,
    pub initial: String,
}

#[derive(Clone, Default)]
pub struct Options(Vec<(String, String)>);

/// The format of the files of [`Design::source`] and [`Design::target`].
const PLAIN: &str = "@SchemaFormat=final_delim=end, delim=',', null_field='-', quote=none";

impl Design {
    pub fn new(name: &str, kind: Kind) -> Self {
        let (options, parameters, stages, links, columns) = Default::default();
        Self { name: name.to_owned(), kind, options, parameters, stages, links, columns }
    }

    pub fn job() -> Self {
        Self::new("job", Kind::Parallel)
    }

    pub fn parameter(&mut self, name: &str, kind: &str, default: &str) {
        self.parameters.push([name, kind, default].map(str::to_owned));
    }

    pub fn stage(&mut self, name: &str, kind: &str, options: &[&str]) -> &mut Stage {
        self.stages.push(Stage { name: name.to_owned(), kind: kind.to_owned(), ..Stage::default() });
        let stage = self.stages.last_mut().unwrap();
        stage.options.add(options);
        stage
    }

    /// `route` is `From name To`.
    pub fn link(&mut self, route: &str, columns: &[&str]) -> &mut Link {
        let [from, name, to] = <[_; 3]>::try_from(Vec::from_iter(route.split(' ').map(str::to_owned))).unwrap();
        self.links.push(Link { name, stages: [from, to], columns: Column::all(columns), ..Link::default() });
        self.links.last_mut().unwrap()
    }

    /// A Sequential File that gives `LINK.in` to a stage. `route` is `LINK To`.
    pub fn source(&mut self, route: &str, columns: &[&str]) -> &mut Link {
        let name = route.split(' ').next().unwrap();
        self.stage(&format!("Read_{name}"), "PxSequentialFile", &[]);
        self.link(&format!("Read_{name} {route}"), columns).start(&[&format!("file={name}.in"), PLAIN])
    }

    /// A Sequential File that takes `LINK.out` from a stage. `route` is `From LINK`.
    pub fn target(&mut self, route: &str, columns: &[&str]) -> &mut Link {
        let name = route.rsplit(' ').next().unwrap();
        self.stage(&format!("Write_{name}"), "PxSequentialFile", &[]);
        let options = [&format!("file={name}.out"), "append\\overwrite=overwrite", PLAIN];
        self.link(&format!("{route} Write_{name}"), columns).end(&options)
    }

    /// One stage between `rows.in` and `result.out`.
    pub fn around(kind: &str, options: &[&str], input: &[&str], output: &[&str]) -> Self {
        let mut job = Self::job();
        job.stage("Work", kind, options);
        job.source("rows Work", input);
        job.target("Work result", output);
        job
    }

    pub fn id(&self, stage: &str) -> String {
        self.stages
            .iter()
            .position(|candidate| candidate.name == stage)
            .map_or("V0".to_owned(), |at| format!("V0S{at}"))
    }

    /// The id of the pin at the start (0) or the end (1) of a link.
    pub fn pin(&self, link: usize, side: usize) -> String {
        format!("{}P{}", self.id(&self.links[link].stages[side]), 2 * link + side)
    }

    /// The links that start (0) or end (1) at a stage.
    pub fn links_at(&self, stage: &str, side: usize) -> Vec<usize> {
        (0..self.links.len()).filter(|link| self.links[*link].stages[side] == stage).collect()
    }

    pub fn pins_at(&self, stage: &str, side: usize) -> String {
        self.links_at(stage, side).iter().map(|link| self.pin(*link, side)).collect::<Vec<_>>().join("|")
    }

    pub fn job_type(&self) -> &str {
        match self.kind {
            Kind::Sequence => "2",
            Kind::Server => "0",
            _ => "3",
        }
    }
}

impl Link {
    pub fn start(&mut self, options: &[&str]) -> &mut Self {
        self.options[0].add(options);
        self
    }

    pub fn end(&mut self, options: &[&str]) -> &mut Self {
        self.options[1].add(options);
        self
    }
}

impl Column {
    pub fn all(declarations: &[&str]) -> Vec<Self> {
        declarations.iter().map(|declaration| Self::parse(declaration)).collect()
    }

    fn parse(text: &str) -> Self {
        let split = |text: &str, mark| text.split_once(mark).map_or([text, ""], <[_; 2]>::from).map(str::to_owned);
        let [text, initial] = split(text, " := ");
        let [text, key_expression] = split(&text, " == ");
        let [text, derivation] = split(&text, " = ");
        let [text, format] = split(text.strip_suffix('}').unwrap_or(&text), " {");
        let words: Vec<_> = text.split(' ').collect();
        let [kind, size] = split(words[1].trim_end_matches(')'), "(");
        let ([precision, scale], name) = (split(&size, ","), words[0].to_owned());
        let nullable = words.contains(&"null");
        let is_key = words.contains(&"key");
        Self { name, kind, precision, scale, nullable, is_key, format, derivation, key_expression, initial }
    }
}

impl Options {
    /// A later one takes the place of an earlier `@` or path of its name.
    pub fn add(&mut self, options: &[&str]) {
        for (name, value) in options.iter().map(|option| option.split_once('=').unwrap()) {
            self.0.retain(|(own, _)| own != name || !own.contains(['@', '/']));
            self.0.push((name.to_owned(), value.to_owned()));
        }
    }

    /// Those after `@` or `.`.
    pub fn marked(&self, mark: char) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(mark)?, value.as_str())))
    }

    /// The others, as both formats store them.
    pub fn properties(&self) -> Vec<(String, String)> {
        let mut all = Vec::<(String, String)>::new();
        let mut paths = Vec::new();
        for (name, value) in self.0.iter().filter(|(name, _)| !name.starts_with(['@', '.'])) {
            let own = name.trim_start_matches('>');
            let item = format!("\u{1}{}{own}\u{2}{value}\u{2}0", "\u{3}".repeat(name.len() - own.len() + 1));
            match all.last_mut() {
                _ if name.contains('/') => paths.push((name.as_str(), value.as_str())),
                Some((last, tree)) if last == name || own != name => *tree += &item,
                _ if ["key", "value", "where", "reduce", "case", "modifyspec", "field"].contains(&own) => {
                    all.push((name.clone(), format!("\u{2}\u{2}0{item}")));
                }
                _ => all.push((name.clone(), value.clone())),
            }
        }
        let document = format!("<?xml version='1.0' encoding='UTF-16'?><Properties>{}</Properties>", elements(&paths));
        all.extend((!paths.is_empty()).then_some(("XMLProperties".to_owned(), document)));
        all
    }
}

fn elements(paths: &[(&str, &str)]) -> String {
    let split = |path| str::split_once(path, '/').unwrap_or((path, ""));
    let names: std::collections::BTreeSet<_> = paths.iter().map(|(path, _)| split(path).0).collect();
    let element = |name| {
        let own = paths.iter().filter(|(path, _)| split(path).0 == name).map(|(path, value)| (split(path).1, *value));
        let (values, below): (Vec<_>, Vec<_>) = own.partition(|(rest, _)| rest.is_empty());
        let text: String = values.iter().map(|(_, value)| format!("<![CDATA[{value}]]>")).collect();
        format!("<{name}>{text}{}</{name}>", elements(&below))
    };
    names.into_iter().map(element).collect()
}
