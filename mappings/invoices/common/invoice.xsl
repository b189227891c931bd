<?xml version="1.0" encoding="UTF-8"?>
<!-- The rules of EN 16931 that are the same in both syntaxes. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:inv="urn:triplewire:invoice:"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    exclude-result-prefixes="tw">

  <!-- The codes of UNTDID 1001 that EN 16931 counts as credit notes -->
  <xsl:variable name="credit-codes" select="' 81 83 261 262 296 308 381 396 420 458 502 503 532 '"/>

  <xsl:template name="kind-and-totals">
    <xsl:param name="type-code"/>
    <xsl:param name="credit-note" select="false()"/>
    <xsl:param name="net"/>
    <xsl:param name="tax"/>
    <xsl:param name="total"/>
    <xsl:variable name="gross" select="tw:decimal($total)"/>
    <xsl:choose>
      <xsl:when test="$credit-note or contains($credit-codes, concat(' ', normalize-space($type-code), ' '))">
        <rdf:type term="inv:CreditNote"/>
        <xsl:if test="$gross">
          <inv:signedTotal decimal="{tw:first(substring-after($gross, '-'), concat('-', $gross))}"/>
        </xsl:if>
      </xsl:when>
      <xsl:otherwise>
        <rdf:type term="inv:Invoice"/>
        <inv:signedTotal decimal="{$gross}"/>
      </xsl:otherwise>
    </xsl:choose>
    <inv:typeCode text="{$type-code}"/>
    <inv:net decimal="{$net}"/>
    <inv:total decimal="{$gross}"/>
    <xsl:choose>
      <xsl:when test="normalize-space($tax)"><inv:tax decimal="{$tax}"/></xsl:when>
      <!-- The total VAT is optional, and by rule BR-CO-15 it is this difference. -->
      <xsl:when test="$gross - $net = $gross - $net">
        <inv:tax decimal="{format-number($gross - $net, '0.000')}"/>
      </xsl:when>
    </xsl:choose>
  </xsl:template>

  <!-- UBL has one element for IBANs and other account numbers, so both syntaxes go by the number's shape. -->
  <xsl:template match="*" mode="account">
    <xsl:variable name="number" select="tw:upper-case(translate(tw:normalize-space(.), ' ', ''))"/>
    <xsl:choose>
      <xsl:when test="tw:matches($number, '^[A-Z]{2}[0-9]{2}[A-Z0-9]{8,30}$')">
        <inv:iban text="{$number}"/>
      </xsl:when>
      <xsl:otherwise><inv:account text="{.}"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="*" mode="vat-id">
    <inv:vatId upper="{translate(tw:normalize-space(.), ' ', '')}"/>
  </xsl:template>
</xsl:stylesheet>
