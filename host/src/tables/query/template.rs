//! A query as the host will send it, with holes for whatever names the application's tables or takes a value.

use crate::domain::data::filter::Comparator;

/// What stands on either side of a hole's number. No query can contain it.
const MARK: char = '\0';

#[derive(Debug, Default)]
pub struct Template {
    pub text: String,
    pub holes: Vec<Hole>,
    /// The columns of the outermost `SELECT`, one for each declared result.
    pub results: Vec<Output>,
    /// The tables' columns that the query reads.
    pub columns: Vec<TableColumn>,
    pub operators: Vec<String>,
    pub locks: bool,
    /// One of its functions, operators or casts that give a time a zone or take it away.
    pub zone_conversion: Option<String>,
    /// One of those that read a time's local date or hour.
    pub local_reading: Option<String>,
}

#[derive(Debug)]
pub enum Hole {
    Table(String),
    Column(TableColumn),
    /// A column whose times are not to be converted to the query's form, if they have a type of their own.
    StoredColumn(TableColumn),
    /// The name of one of the application's functions.
    Function(String),
    Argument(Argument),
    /// The same, but a time has its zone whatever the query's form.
    ZonedArgument(Argument),
    /// A column that is compared with an argument. The column's own codec does that, so that an index serves.
    Comparison(TableColumn, Comparator, Argument),
    /// Whether some text with holes is in the list that is the parameter with this index. The text may be a column.
    OneOf {
        subject: String,
        column: Option<TableColumn>,
        parameter: usize,
    },
    /// A `LIMIT` for a query that has none, without which a database may drop its order.
    Limit,
}

#[derive(Debug, Clone, Copy)]
pub enum Argument {
    /// The parameter with this index.
    Parameter(usize),
    Now,
}

/// A declared column, of the row that has this alias.
#[derive(Debug, Clone)]
pub struct TableColumn {
    pub table: String,
    pub column: String,
    pub alias: String,
}

/// A column of a `SELECT`.
#[derive(Debug, Clone)]
pub struct Output {
    /// What the author calls it, if anything.
    pub name: Option<String>,
    /// What the database is told to call it.
    pub alias: String,
    /// The table's column whose values it passes on unchanged.
    pub origin: Option<TableColumn>,
}

pub enum Piece<'a> {
    Sql(&'a str),
    Hole(&'a Hole),
}

impl Hole {
    /// The argument whose value fills it.
    pub fn argument(&self) -> Option<Argument> {
        match *self {
            Self::Argument(argument) | Self::ZonedArgument(argument) | Self::Comparison(_, _, argument) => {
                Some(argument)
            }
            Self::OneOf { parameter, .. } => Some(Argument::Parameter(parameter)),
            _ => None,
        }
    }

    /// The index of the parameter whose values fill it.
    pub fn parameter(&self) -> Option<usize> {
        if let Argument::Parameter(index) = self.argument()? { Some(index) } else { None }
    }
}

impl Template {
    /// Returns the text that stands for the hole.
    pub fn add(&mut self, hole: Hole) -> String {
        self.holes.push(hole);
        format!("{MARK}{}{MARK}", self.holes.len() - 1)
    }

    pub fn pieces<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Piece<'a>> {
        // The pieces alternate between SQL and the numbers of holes.
        text.split(MARK).enumerate().map(|(index, piece)| match index % 2 {
            0 => Piece::Sql(piece),
            _ => Piece::Hole(&self.holes[piece.parse::<usize>().expect("`add` has written it")]),
        })
    }

    pub fn takes_arguments(&self) -> bool {
        self.holes.iter().any(|hole| hole.argument().is_some())
    }
}
