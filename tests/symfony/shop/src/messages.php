<?php

namespace App\Message;

/** Both PHP and Go have a handler for it. */
final class Order
{
    public function __construct(
        private readonly int $number,
        public array $tags,
        public ?string $note,
        public \DateTimeImmutable $placed,
    ) {
    }

    public function getNumber(): int
    {
        return $this->number;
    }
}

/** Only PHP has a handler for it. */
final class Invoice
{
    public function __construct(public int $number)
    {
    }
}
