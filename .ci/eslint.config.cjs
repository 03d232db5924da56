const globals = { console: "readonly", process: "readonly", __dirname: "readonly" };
module.exports = [require("@eslint/js").configs.recommended, { languageOptions: { globals } }];
