/// Whether February has 29 days in this year.
pub fn is_leap(year: u32) -> bool {
    year % 4 == 0
}

#[cfg(test)]
mod tests {
    use super::is_leap;

    #[test]
    fn every_fourth_year_is_leap() {
        assert!(is_leap(2024) && !is_leap(2025));
    }

    #[test]
    fn only_every_fourth_century_is_leap() {
        assert!(is_leap(2000) && !is_leap(1900));
    }
}
