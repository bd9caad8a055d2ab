//! Calls the application's database functions, on PostgreSQL.

use std::{marker::PhantomData, time::Duration};

use crate::{
    Error, Field, Result, Value,
    bindings::{
        micros,
        wit::{call, manifest},
    },
};

/// A database function that takes the tuple `A` and returns `R`. Declare it with
/// [`Plugin::function`](crate::Plugin::function).
///
/// A row of several columns is returned as [`Json`](crate::Json), and `void` as `()`.
pub struct Function<A, R> {
    name: &'static str,
    time_limit: Duration,
    signature: PhantomData<fn(A) -> R>,
}

/// A tuple of a function's arguments.
pub trait Arguments {
    #[doc(hidden)]
    const COUNT: usize;

    #[doc(hidden)]
    fn into_values(self) -> Vec<Value>;
}

macro_rules! arguments {
    ($($count:literal: ($($part:ident $index:tt),*))+) => {$(
        impl<$($part: Field),*> Arguments for ($($part,)*) {
            const COUNT: usize = $count;

            fn into_values(self) -> Vec<Value> {
                vec![$(self.$index.into_value()),*]
            }
        }
    )+};
}

arguments! {
    0: ()
    1: (A 0)
    2: (A 0, B 1)
    3: (A 0, B 1, C 2)
    4: (A 0, B 1, C 2, D 3)
    5: (A 0, B 1, C 2, D 3, E 4)
    6: (A 0, B 1, C 2, D 3, E 4, F 5)
}

impl<A: Arguments, R: Field> Function<A, R> {
    /// Names a function, which may be `schema.function`. By default a call may take 5 s.
    pub const fn named(name: &'static str) -> Self {
        Self { name, time_limit: Duration::from_secs(5), signature: PhantomData }
    }

    /// The longest that a call may take, up to an hour. That time counts against neither the run's
    /// limit nor its transaction's.
    pub const fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Calls the function once, in the run's transaction. There is one result, unless the function returns a set.
    pub fn call(&self, arguments: A) -> Result<Vec<R>> {
        self.call_each([arguments])
    }

    /// Calls the function for each tuple of arguments, in order and in one statement.
    pub fn call_each(&self, calls: impl IntoIterator<Item = A>) -> Result<Vec<R>> {
        let mut columns = vec![Vec::new(); A::COUNT];
        let mut count = 0;
        for arguments in calls {
            for (column, value) in columns.iter_mut().zip(arguments.into_values()) {
                column.push(value.into_wit());
            }
            count += 1;
        }
        // The host makes one call for each row of arguments. With no arguments, each call needs its own statement.
        let statements = if A::COUNT == 0 { count } else { 1 };
        let mut results = Vec::new();
        for _ in 0..statements {
            results.extend(call::call(self.name, &columns).map_err(Error::from_host)?);
        }
        results.into_iter().map(|result| R::from_value(Value::from_wit(result))).collect()
    }

    pub(crate) fn declaration(&self) -> manifest::Function {
        manifest::Function { name: self.name.to_owned(), time_limit: micros(self.time_limit) }
    }
}
