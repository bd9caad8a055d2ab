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
}

#[derive(Debug)]
pub enum Hole {
    Table(String),
    Column(TableColumn),
    /// The name of one of the application's functions.
    Function(String),
    Argument(Argument),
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
    /// The index of the parameter whose values fill it.
    pub fn parameter(&self) -> Option<usize> {
        match *self {
            Self::Argument(Argument::Parameter(index)) | Self::Comparison(_, _, Argument::Parameter(index)) => {
                Some(index)
            }
            Self::OneOf { parameter, .. } => Some(parameter),
            _ => None,
        }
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
        self.holes.iter().any(|hole| matches!(hole, Hole::Argument(_) | Hole::Comparison(..) | Hole::OneOf { .. }))
    }
}
