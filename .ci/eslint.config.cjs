const readonly = (names) => ({ globals: Object.fromEntries(names.split(" ").map((name) => [name, "readonly"])) });
module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: readonly("console process __dirname URL fetch performance") },
  // tsc knows the browser's names.
  { files: ["**/page/*.js"], rules: { "no-undef": "off" } },
];
