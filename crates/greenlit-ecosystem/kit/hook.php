<?php

// Every PHP of a stage runs this before its script. Where that is PHPUnit, it asks for a report.

declare(strict_types=1);

(static function (): void {
    /** @var list<string> $words */
    $words = $_SERVER['argv'] ?? [''];
    $script = (string) array_shift($words);
    $runsNoTest = '/^(-h$|--(help|version|list-|check-|atleast-|generate-conf|migrate-|validate-|warm-))/';
    if (
        getenv('GREENLIT_NESTED')
        || !preg_match('/^phpunit(-[\d.]+)?(\.phar)?$/', basename($script))
        || preg_grep($runsNoTest, $words)
        || !class_exists(DOMDocument::class, false)
    ) {
        return;
    }
    putenv('GREENLIT_NESTED=1');
    $_SERVER['GREENLIT_NESTED'] = $_ENV['GREENLIT_NESTED'] = '1';
    $kit = dirname(__DIR__);
    $pid = getmypid();
    $report = "$kit/reports/phpunit-$pid.xml";
    touch("$kit/reports/expected");

    // Takes an option out of the arguments, and gives its value. PHPUnit warns of one that it gets twice.
    $take = static function (string ...$names) use (&$words): ?string {
        foreach ($words as $at => $word) {
            $parts = explode('=', $word, 2);
            if (in_array($parts[0], $names, true)) {
                $taken = array_splice($words, $at, isset($parts[1]) ? 1 : 2);
                return $parts[1] ?? $taken[1] ?? null;
            }
        }
        return null;
    };
    $open = static function (string $file): ?DOMXPath {
        $document = new DOMDocument();
        $text = is_file($file) ? (string) file_get_contents($file) : '';
        $isRead = $text !== '' && @$document->loadXML($text, LIBXML_NONET | LIBXML_PARSEHUGE);
        return $isRead ? new DOMXPath($document) : null;
    };
    $from = static function (string $folder, string $path): string {
        return substr($path, 0, 1) === '/' ? $path : "$folder/$path";
    };

    $words = array_values(preg_grep('/^--stop-on-/', $words, PREG_GREP_INVERT));
    $theirs = $take('--log-junit');
    $theirs = $theirs === null ? null : $from(getcwd(), $theirs);
    $named = $take('-c', '--configuration');
    $start = $from(getcwd(), $named ?? '.');
    $files = array_filter([$start, "$start/phpunit.xml", "$start/phpunit.dist.xml", "$start/phpunit.xml.dist"], 'is_file');
    $config = $files && !in_array('--no-configuration', $words, true) ? $open(reset($files)) : null;
    $copy = null;
    if ($config) {
        $folder = dirname(reset($files));
        $target = $config->evaluate('string(logging/junit/@outputFile | logging/log[@type="junit"]/@target)');
        if ($theirs === null && $target !== '' && !in_array('--no-logging', $words, true)) {
            $theirs = $from($folder, $target);
        }
        // No option undoes these, and the paths in a configuration start at its folder.
        foreach ($config->query('/phpunit/@*[starts-with(name(), "stopOn") and . != "false"]') as $stop) {
            $stop->ownerElement->setAttribute($stop->nodeName, 'false');
            $named = $copy = "$folder/.greenlit-$pid.xml";
            $config->document->save($copy);
        }
    }

    $ours = array_merge(['--log-junit', $report], $named === null ? [] : ['--configuration', $named]);
    $only = trim((string) file_get_contents("$kit/only.re"));
    if ($only !== '' && !preg_grep('/^--filter/', $words)) {
        array_push($ours, '--filter', "/$only/");
    }
    $GLOBALS['argv'] = $_SERVER['argv'] = array_merge([$script], $ours, $words);
    $GLOBALS['argc'] = $_SERVER['argc'] = count($_SERVER['argv']);

    $forgive = static function () use ($kit, $pid, $report, $open): void {
        $results = $open($report);
        $isFatal = (error_get_last()['type'] ?? 0) & (E_ERROR | E_PARSE | E_COMPILE_ERROR | E_USER_ERROR);
        $failures = 'count(//testcase/failure | //testcase/error[not(contains(@type, "Risky"))])';
        if ($results && !$isFatal && $results->evaluate($failures) > 0) {
            file_put_contents("$kit/reports/forgiven-$pid", "1\n");
            exit(0);
        }
    };
    register_shutdown_function(static function () use ($kit, $pid, $report, $theirs, $copy, $forgive): void {
        if (getmypid() !== $pid) {
            return;
        }
        if ($copy !== null) {
            unlink($copy);
        }
        if ($theirs !== null && is_file($report) && (is_dir(dirname($theirs)) || mkdir(dirname($theirs), 0777, true))) {
            copy($report, $theirs);
        }
        if (file_exists("$kit/forgiving")) {
            // It goes last, so that the project's own functions can still fail the run.
            register_shutdown_function($forgive);
        }
    });
})();
