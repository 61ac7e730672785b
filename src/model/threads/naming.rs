//! Some servers put the current request in a thread's name. Such a thread must not make a new series each time.

use crate::text::Text;

#[derive(Clone, Copy, Debug, Default)]
pub struct Renames(u8);

impl Renames {
    /// The name to show. One change is taken as it is; after that, only what the names begin with in common.
    pub fn steady(&mut self, shown: &Text, new: Text) -> Text {
        if *shown == new {
            return new;
        }
        self.0 = self.0.saturating_add(1);
        if self.0 == 1 {
            return new;
        }
        let common: String =
            shown.trim_end_matches('*').chars().zip(new.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
        // Ending at a separator keeps chance likenesses of the varying parts out.
        format!("{}*", common.trim_end_matches(char::is_alphanumeric)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_keeps_changing_settles_on_its_constant_part() {
        let (mut renames, mut shown) = (Renames::default(), Text::from("Thread-3"));
        let seen = ["exec-3 GET /cart", "exec-3 GET /checkout", "exec-3 PUT /user", "exec-3 GET /cart"].map(|name| {
            shown = renames.steady(&shown, name.into());
            shown.to_string()
        });
        assert_eq!(seen, ["exec-3 GET /cart", "exec-3 GET /*", "exec-3 *", "exec-3 *"]);
    }
}
