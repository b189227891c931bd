<?xml version="1.0" encoding="UTF-8"?>
<orders xmlns="https://shop.example/orders" shop="Café Supplies">
  <order number="A-1">
    <placed>Sat, 14 Mar 2026 10:05:00 GMT</placed>
    <line price="12.5">Filter papers</line>
  </order>
  <order number="A-2">
    <placed>2026-03-14T11:30:00Z</placed>
    <line price="840.75">Espresso machine</line>
    <line price="19.9">Milk jug</line>
  </order>
</orders>
