use super::*;

#[rustfmt::skip]
const FILES: &[(&str, &str)] = &[
    ("rs/Cargo.toml", "[package]\nname = \"a-shop\"\n"),
    ("rs/src/lib.rs", "mod cart;\npub use self::cart::{Cart as C, self};\npub const TAX: u8 = 1;\n"),
    ("rs/src/cart.rs", "use crate::TAX;\npub struct Cart<T>(T);\nimpl<T> Cart<T> {\n    /// Adds up.\n    #[inline]\n    pub fn sum_rs(&self) -> u8 {\n        TAX\n    }\n}\n"),
    ("rs/tests/t.rs", "use a_shop::{cart::Cart, other::{x, y}};\n"),
    ("src/shop/__init__.py", "from .cart import Cart\n"),
    ("src/shop/cart.py", "class Cart:\n    @cached\n    def sum_py(self):\n        local = 1\n        return local\n"),
    ("tests/test_cart.py", "import os, shop.cart as c\ndef test_sum_py():\n    assert c.Cart().sum_py()\n"),
    ("js/cart.js", "// Adds up.\nexports.sumJs = function (items) {\n  return 1\n}\n"),
    ("js/lib/index.js", "const cart = require('../cart')\n"),
    ("ts/cart.ts", "export const sumTs = (items: Item[]): number => {\n  return 1\n}\nexport interface Item { price(): number }\n"),
    ("ts/view.tsx", "import { sumTs } from './cart.js'\nexport function View() { return <b>{sumTs([])}</b> }\n"),
    ("go/go.mod", "module shop.test/m\n"),
    ("go/cart/cart.go", "package cart\n\n// Adds up.\nfunc (c *Cart[T]) SumGo() int {\n\treturn 1\n}\n"),
    ("go/main.go", "package main\nimport (\"fmt\"; \"shop.test/m/cart\")\n"),
    ("notes.md", "# Notes\nThe discount is applied last.\n"),
    (".gitignore", "built/\n"),
    ("built/cart.py", "def sum_py(): pass\n"),
];

fn indexed(save: impl Fn(&str) -> String) -> (Index, Folder, tempfile::TempDir) {
    let root = tempfile::tempdir().unwrap();
    let folder = Folder::open(root.path()).unwrap();
    let mut index = Index::default();
    FILES
        .iter()
        .for_each(|(path, text)| folder.write(path.as_ref(), save(text).as_bytes()).unwrap());
    index.refresh(&folder, &CancellationToken::new());
    (index, folder, root)
}

#[test]
fn each_language_gives_its_symbols_however_the_file_was_saved() {
    for save in [str::to_owned, |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }] {
        let (index, folder, _root) = indexed(save);
        for (query, first) in [
            (
                "sum rs",
                "rs/src/cart.rs:4-8  pub fn sum_rs(&self) -> u8  (in Cart)",
            ),
            (
                "sum_py",
                "src/shop/cart.py:2-5  def sum_py(self):  (in Cart)",
            ),
            ("SUMJS", "js/cart.js:2-4  exports.sumJs = function (items)"),
            (
                "sum_ts",
                "ts/cart.ts:1-3  export const sumTs = (items: Item[]): number =>",
            ),
            (
                "cart sum go",
                "go/cart/cart.go:3-6  func (c *Cart[T]) SumGo() int  (in Cart)",
            ),
            ("discount", "notes.md:2  The discount is applied last."),
            ("local", "src/shop/cart.py:4  local = 1"),
        ] {
            assert_eq!(index.recall(&folder, query).lines().next(), Some(first));
        }
        let code = index.get(&folder, "Cart::sum_rs", "".as_ref()).unwrap();
        assert!(
            code.contains("4\t    /// Adds up.\n") && code.ends_with("8\t    }\n"),
            "{code}"
        );
        assert_eq!(
            index.impact(&folder, "sum_py"),
            "tests/test_cart.py:3 in test_sum_py  assert c.Cart().sum_py()\n"
        );
        assert!(
            index
                .outline("ts".as_ref())
                .unwrap()
                .contains("  4-4  export interface Item\n    4-4  price(): number\n")
        );
    }
}

#[test]
fn imports_are_followed_both_ways() {
    let (index, folder, _root) = indexed(str::to_owned);
    for (path, imports, importers) in [
        (
            "rs/src/cart.rs",
            "rs/src/lib.rs",
            "rs/src/lib.rs\n  rs/tests/t.rs",
        ),
        (
            "src/shop/cart.py",
            "nothing in this repository",
            "src/shop/__init__.py\n  tests/test_cart.py",
        ),
        (
            "js/cart.js",
            "nothing in this repository",
            "js/lib/index.js",
        ),
        ("ts/view.tsx", "ts/cart.ts", "nothing in this repository"),
        (
            "go/cart/cart.go",
            "nothing in this repository",
            "go/main.go",
        ),
    ] {
        assert_eq!(
            index.related(&folder, path.as_ref()).unwrap(),
            format!("It imports:\n  {imports}\nIt is imported by:\n  {importers}\n")
        );
    }
}

#[test]
fn only_new_content_is_parsed_again() {
    let (mut index, folder, root) = indexed(str::to_owned);
    let state = tempfile::tempdir().unwrap();
    let file = state.path().join("index");
    index.save(&file);
    std::fs::rename(
        root.path().join("js/cart.js"),
        root.path().join("js/moved.js"),
    )
    .unwrap();
    folder
        .write("ts/cart.ts".as_ref(), b"function fresh() {}")
        .unwrap();
    let mut index = Index::load(&file);
    index.refresh(&folder, &CancellationToken::new());
    assert_eq!(index.parsed, 1);
    assert!(
        index.recall(&folder, "sumJs").starts_with("js/moved.js:")
            && index.get(&folder, "sumTs", "".as_ref()).is_err()
    );
    std::fs::write(&file, b"\x01damaged").unwrap();
    assert!(Index::load(&file).by_blob.is_empty());
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let text = format!(
        "function f() {{ {}1{} }}",
        "(".repeat(100_000),
        ")".repeat(100_000)
    );
    assert_eq!(
        Facts::of(&text, Some(Language::JavaScript)).symbols.len(),
        1
    );
}

#[test]
fn fuzz_sources() {
    use super::facts::{Facts, Language};
    let samples = [
        (
            "a.rs",
            "use crate::b::{c, d as e};\nimpl A { pub fn f() {} }\nmod g;\n",
        ),
        (
            "a.py",
            "from .b import c\nclass A:\n    def f(self): pass\n",
        ),
        (
            "a.ts",
            "import { c } from './b';\nexport class A { f() {} }\nconst g = require('h');\n",
        ),
        ("a.go", "package a\nimport \"b/c\"\nfunc (a *A) F() {}\n"),
    ];
    for (path, sample) in samples {
        greenlit_mangle::text(&[sample], |text| {
            let facts = Facts::of(text, Language::of(path.as_ref()));
            assert!(
                super::facts::words(text).all(|word| facts.may_have(super::facts::hash_of(word)))
            );
        });
    }
}
