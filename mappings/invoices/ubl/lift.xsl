<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:inv="urn:triplewire:invoice:"
    xmlns:invoice="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"
    xmlns:credit="urn:oasis:names:specification:ubl:schema:xsd:CreditNote-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2"
    exclude-result-prefixes="tw invoice credit cac cbc">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../common/invoice.xsl"/>

  <!-- An envelope -->
  <xsl:template match="*" mode="facts">
    <xsl:apply-templates select="(invoice:Invoice | credit:CreditNote)[1]" mode="facts"/>
  </xsl:template>

  <xsl:template match="invoice:Invoice | credit:CreditNote" mode="facts">
    <xsl:variable name="sums" select="cac:LegalMonetaryTotal"/>
    <xsl:variable name="currency"
        select="tw:first(cbc:DocumentCurrencyCode, $sums/cbc:PayableAmount/@currencyID)"/>
    <!-- A second total gives the VAT in the seller's accounting currency. -->
    <xsl:variable name="taxes"
        select="cac:TaxTotal[not(cbc:TaxAmount/@currencyID[normalize-space() != $currency])]"/>

    <xsl:call-template name="kind-and-totals">
      <xsl:with-param name="type-code" select="cbc:InvoiceTypeCode | cbc:CreditNoteTypeCode"/>
      <xsl:with-param name="credit-note" select="boolean(self::credit:CreditNote)"/>
      <xsl:with-param name="net" select="$sums/cbc:TaxExclusiveAmount"/>
      <xsl:with-param name="tax" select="$taxes/cbc:TaxAmount"/>
      <xsl:with-param name="total" select="$sums/cbc:TaxInclusiveAmount"/>
    </xsl:call-template>
    <inv:number text="{cbc:ID}"/>
    <inv:issued date="{cbc:IssueDate}"/>
    <inv:due date="{tw:first(cbc:DueDate, cac:PaymentMeans/cbc:PaymentDueDate, cac:PaymentTerms/cbc:PaymentDueDate)}"/>
    <inv:currency upper="{$currency}"/>
    <inv:lineTotal decimal="{$sums/cbc:LineExtensionAmount}"/>
    <inv:prepaid decimal="{$sums/cbc:PrepaidAmount}"/>
    <inv:payable decimal="{$sums/cbc:PayableAmount}"/>
    <inv:buyerReference text="{cbc:BuyerReference}"/>
    <!-- Peppol writes NA where the syntax needs an order's number and there is only the seller's. -->
    <inv:orderReference text="{cac:OrderReference[not(cbc:ID = 'NA' and cbc:SalesOrderID)]/cbc:ID}"/>
    <inv:contractReference text="{cac:ContractDocumentReference/cbc:ID}"/>
    <xsl:for-each select="cac:BillingReference/cac:InvoiceDocumentReference">
      <inv:precedingInvoice text="{cbc:ID}"/>
    </xsl:for-each>
    <inv:delivered date="{cac:Delivery/cbc:ActualDeliveryDate}"/>
    <inv:periodStart date="{cac:InvoicePeriod/cbc:StartDate}"/>
    <inv:periodEnd date="{cac:InvoicePeriod/cbc:EndDate}"/>
    <xsl:for-each select="cac:PaymentMeans">
      <inv:paymentMeans text="{cbc:PaymentMeansCode}"/>
      <inv:paymentReference text="{cbc:PaymentID}"/>
      <xsl:apply-templates select="cac:PayeeFinancialAccount/cbc:ID" mode="account"/>
    </xsl:for-each>

    <inv:seller><xsl:apply-templates select="cac:AccountingSupplierParty/cac:Party" mode="party"/></inv:seller>
    <inv:buyer><xsl:apply-templates select="cac:AccountingCustomerParty/cac:Party" mode="party"/></inv:buyer>
    <inv:payee><xsl:apply-templates select="cac:PayeeParty" mode="party"/></inv:payee>

    <xsl:for-each select="$taxes/cac:TaxSubtotal">
      <inv:vat>
        <inv:taxable decimal="{cbc:TaxableAmount}"/>
        <inv:amount decimal="{cbc:TaxAmount}"/>
        <inv:vatCategory text="{cac:TaxCategory/cbc:ID}"/>
        <inv:vatRate decimal="{tw:first(cac:TaxCategory/cbc:Percent, cbc:Percent)}"/>
      </inv:vat>
    </xsl:for-each>
    <xsl:for-each select="cac:InvoiceLine | cac:CreditNoteLine">
      <inv:line><xsl:apply-templates select="." mode="line"/></inv:line>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="*" mode="party">
    <xsl:variable name="legal-name" select="normalize-space(cac:PartyLegalEntity/cbc:RegistrationName)"/>
    <inv:name text="{tw:first($legal-name, cac:PartyName/cbc:Name)}"/>
    <inv:tradingName text="{cac:PartyName[$legal-name]/cbc:Name}"/>
    <inv:legalId text="{cac:PartyLegalEntity/cbc:CompanyID}"/>
    <xsl:apply-templates mode="vat-id"
        select="cac:PartyTaxScheme[tw:upper-case(tw:first(cac:TaxScheme/cbc:ID, 'VAT')) = 'VAT']/cbc:CompanyID"/>
    <inv:endpoint text="{cbc:EndpointID}"/>
    <inv:city text="{cac:PostalAddress/cbc:CityName}"/>
    <inv:postalCode text="{cac:PostalAddress/cbc:PostalZone}"/>
    <inv:country upper="{cac:PostalAddress/cac:Country/cbc:IdentificationCode}"/>
  </xsl:template>

  <xsl:template match="*" mode="line">
    <xsl:variable name="quantity" select="cbc:InvoicedQuantity | cbc:CreditedQuantity"/>
    <inv:lineId text="{cbc:ID}"/>
    <inv:amount decimal="{cbc:LineExtensionAmount}"/>
    <inv:quantity decimal="{$quantity}"/>
    <inv:unit text="{$quantity/@unitCode}"/>
    <inv:price decimal="{cac:Price/cbc:PriceAmount}"/>
    <inv:itemName text="{tw:first(cac:Item/cbc:Name, cac:Item/cbc:Description)}"/>
    <inv:itemId text="{cac:Item/cac:SellersItemIdentification/cbc:ID}"/>
    <inv:vatCategory text="{cac:Item/cac:ClassifiedTaxCategory/cbc:ID}"/>
    <inv:vatRate decimal="{cac:Item/cac:ClassifiedTaxCategory/cbc:Percent}"/>
    <xsl:for-each select="cac:SubInvoiceLine | cac:SubCreditNoteLine">
      <inv:subLine><xsl:apply-templates select="." mode="line"/></inv:subLine>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
