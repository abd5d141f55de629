<?php
// A pipe handler: pipe: [php, handler.php]

function handle(array $body): array
{
    if (!isset($body['name'])) {
        return ['status' => 'fail', 'error' => 'the body has no name'];
    }
    echo "Hello, {$body['name']}\n"; // goes to the worker's log
    return ['status' => 'done'];
}

$answers = fopen('php://fd/3', 'w');
while (($line = fgets(STDIN)) !== false) {
    $message = json_decode($line, true, flags: JSON_THROW_ON_ERROR);
    try {
        $answer = handle($message['body']);
    } catch (Throwable $error) {
        $answer = ['status' => 'retry', 'error' => (string) $error];
    }
    fwrite($answers, json_encode(['id' => $message['id']] + $answer, JSON_INVALID_UTF8_SUBSTITUTE) . "\n");
}
