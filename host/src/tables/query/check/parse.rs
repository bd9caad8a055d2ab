//! Parses a query, within limits that keep that quick.

use itertools::Itertools;
use sqlparser::{
    ast::Query,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan},
};

use super::Result;
use crate::{
    db::user_sql::{UserSql, place},
    domain::{excerpt, invalid, require},
};

const MAX_TOKENS: usize = 4000;
/// The most levels of brackets and `CASE`. The parser tries some of them in two ways, so each may double its time.
const MAX_DEPTH: usize = 12;

pub fn parse(sql: &UserSql, text: &str) -> Result<Box<Query>> {
    let mut tokens = sql.tokens(text)?;
    require!(tokens.len() <= MAX_TOKENS, "a query may have {MAX_TOKENS} words and signs, not {}", tokens.len());
    check_depth(&tokens)?;
    // Some servers run what is in such a comment, depending on their version.
    require!(!text.contains("/*!") && !text.contains("/*M!"), "a query cannot have `/*!` or `/*M!`");
    if let Some(variable) = tokens.iter().find(|token| is_variable(&token.token)) {
        let refusal = invalid!("the variable `{}` is not allowed", excerpt(&variable.to_string(), 80));
        return Err(refusal.within(place(variable.span.start)));
    }
    check_binary(sql, &tokens)?;
    let first = &tokens[0];
    if first.token != Token::LParen && !matches!(keyword(first), Keyword::SELECT | Keyword::VALUES | Keyword::WITH) {
        let refusal = invalid!("`{}` is not allowed: a query only reads", excerpt(&first.to_string(), 80));
        return Err(refusal.within(place(first.span.start)));
    }

    // The parser lacks `FOR NO KEY UPDATE`, which is how the host writes `FOR UPDATE` anyway.
    let weak_lock = [Keyword::FOR, Keyword::NO, Keyword::KEY, Keyword::UPDATE];
    while let Some(start) = tokens.windows(4).position(|words| words.iter().map(keyword).eq(weak_lock)) {
        tokens.drain(start + 1..start + 3);
    }
    let mut parser = Parser::new(sql.grammar).with_tokens_with_locations(tokens);
    let parsed = parser.parse_query().and_then(|query| parser.expect_token(&Token::EOF).map(|_| query));
    parsed.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => invalid!("it is nested too deeply"),
        ParserError::ParserError(reason) | ParserError::TokenizerError(reason) => {
            let reason = reason.replace(" at Line: ", " at line ").replace(", Column: ", ", column ");
            invalid!("it cannot be read: {}", excerpt(&reason, 300))
        }
    })
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut depth = 0_usize;
    for token in tokens {
        match (&token.token, keyword(token)) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => depth += 1,
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END) => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            let refusal = invalid!("a query may be nested {MAX_DEPTH} levels deep");
            return Err(refusal.within(place(token.span.start)));
        }
    }
    Ok(())
}

/// Refuses the operator `BINARY`, for whose operand the parser takes all the rest of the expression.
fn check_binary(sql: &UserSql, tokens: &[TokenWithSpan]) -> Result<()> {
    let is_operator = |(before, token): &(&TokenWithSpan, &TokenWithSpan)| {
        keyword(token) == Keyword::BINARY && keyword(before) != Keyword::AS && before.token != Token::Period
    };
    match tokens.iter().tuple_windows().find(is_operator).filter(|_| sql.grammar.supports_binary_kw_as_cast()) {
        Some((_, token)) => {
            Err(invalid!("`BINARY x` is not allowed: write `CAST(x AS BINARY)`").within(place(token.span.start)))
        }
        None => Ok(()),
    }
}

fn is_variable(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.starts_with('@'))
}

fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}
